/* The evidence of growth: which call sites' blocks or mappings meet ranking.h's one definition of
 * it, over the series that moments.h chooses. */
#ifndef ANALYZER_DIAGNOSIS_GROWTH_H
#define ANALYZER_DIAGNOSIS_GROWTH_H

#include "analyzer/diagnosis/evidence.h"

enum growth_subject { GROWTH_OF_BLOCKS, GROWTH_OF_MAPPINGS, GROWTH_SUBJECTS };

/* Of the series that grew most. All zero where none did. */
struct grown {
    struct growth figures;
    const char *stacks; /* JSON for growth/sites: [[stack_id, resident, grown, late bytes], ...] */
    const char *type;   /* of the memory, as in `regions` */
    int64_t marks, late_marks;
    int64_t last_id, shown_from_ns; /* its last snapshot; the time from which it shows */
};

/* What had shown by this moment. It lasts as long as the process's life. */
const struct grown *growth_at(const struct moment *moment, enum growth_subject subject);

#endif
