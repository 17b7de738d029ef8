/* Names one caller where many small sites have it in common. */
#ifndef ANALYZER_DIAGNOSIS_SHARED_CALLER_H
#define ANALYZER_DIAGNOSIS_SHARED_CALLER_H

#include "analyzer/diagnosis/moment.h"

/* `stacks` is a ranking with a row for each stack. Returns a new row that sums the stacks of the
 * innermost function with most of the bytes, and counts its `callees`; NULL if nothing but `main`
 * is shared. A script's line says more than any native caller. */
json_t *shared_caller(const struct moment *moment, const json_t *stacks);

#endif
