/* Names one caller where many small sites have it in common. */
#ifndef ANALYZER_REPORT_SHARED_CALLER_H
#define ANALYZER_REPORT_SHARED_CALLER_H

#include "analyzer/report/moment.h"

/* `stacks` is a ranking with a row for each stack, and `leader` its largest site. Returns a new row
 * that sums the stacks of the innermost function with more than half of the bytes, and counts its
 * `callees`; NULL if the leader says enough, or nothing but `main` is shared. A script's
 * line says more than any native caller. */
json_t *shared_caller(const struct moment *moment, const json_t *stacks, const json_t *leader);

#endif
