/* Judges a run against a baseline. */
#ifndef ANALYZER_GATE_COMPARISON_H
#define ANALYZER_GATE_COMPARISON_H

#include "analyzer/gate/profile.h"
#include "analyzer/gate/result.h"

/* The names of the checks that a new baseline would settle start with this. */
#define BASELINE_CHECKS "baseline_"

/* A negative value asks for the default, which is wider for a run with threads. */
struct tolerances {
    double percent;      /* of a site's or a total's bytes in the baseline */
    int64_t bytes;       /* on top of that */
    double peak_percent; /* of the peak of live bytes */
};

/* Adds checks and improvements to the result. `run` is the database's profile. */
void compare_with_baseline(json_t *result, sqlite3 *db, const struct profile *run,
                           const struct profile *baseline, struct tolerances tolerances,
                           GError **error);

#endif
