/* Call stacks with weights: what the pprof and folded exports both write out.
 * Functions fail as query.h says. */
#ifndef ANALYZER_EXPORT_PROFILE_H
#define ANALYZER_EXPORT_PROFILE_H

#include "analyzer/query/stack_reader.h"

#define WEIGHT_NAMES "live|live-blocks|pinned|mapped|allocated|allocations|leaked|leaked-blocks"
enum { WEIGHT_COUNT = 8 };

struct weight {
    const char *name;       /* one of WEIGHT_NAMES */
    const char *pprof_type; /* as in Go's heap profiles, where they have the like */
    const char *unit;       /* "bytes" or "count" */
    const char *needs;      /* its column of the query export/known_weights */
};

extern const struct weight weights[WEIGHT_COUNT];

/* The weight of that name; `live` for NULL. */
const struct weight *weight_named(const char *name);

/* What to export. */
struct profile {
    sqlite3 *db;
    int64_t process_id, snapshot_id; /* 0 for a recording that has none */
    const struct weight *weight;
    bool keep_wrappers;
};

/* False where the recording could not measure it. */
bool profile_knows(const struct profile *profile, const struct weight *weight, GError **error);

/* For a sampled process, a new sentence that says which weights are estimates; otherwise NULL. */
char *profile_caveat(const struct profile *profile, GError **error);

/* Valid during the call that receives it. */
struct sample {
    int64_t values[WEIGHT_COUNT];     /* in the order asked for */
    const struct stack_frame *frames; /* innermost first */
    size_t depth;                     /* at least 1: an unknown stack has a frame that says so */
};

/* Calls `visit` for each stack that has any of the `count` weights, in order of stack_id. */
bool profile_visit(const struct profile *profile, const struct weight *const *chosen, size_t count,
                   void (*visit)(const struct sample *sample, void *data), void *data,
                   GError **error);

#endif
