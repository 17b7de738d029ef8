/* The evidence of growth: which call sites' blocks or mappings meet ranking.h's one definition of
 * it, over the series that moments.h chooses. */
#ifndef ANALYZER_DIAGNOSIS_GROWTH_H
#define ANALYZER_DIAGNOSIS_GROWTH_H

#include "analyzer/diagnosis/evidence.h"

enum growth_subject { GROWTH_OF_BLOCKS, GROWTH_OF_MAPPINGS, GROWTH_SUBJECTS };

/* What had shown by this moment, in the series that grew most. */
struct growth growth_at(const struct moment *moment, enum growth_subject subject);

#endif
