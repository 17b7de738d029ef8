/* What a report must add, and hold back, when only a sample of the blocks was recorded. */
#ifndef ANALYZER_REPORT_SAMPLED_H
#define ANALYZER_REPORT_SAMPLED_H

#include "analyzer/report/finding.h"

#define FULL_TRACE_ADVICE "A recording without --sample would tell."

/* Of a row of `processes`. */
static inline bool is_sampled(const json_t *process)
{
    return field_int(process, "sample_rate") > 1;
}

/* Comes after the detectors. Gives each estimate its error, and withdraws the findings and causes
 * that the sample does not support. */
void sampled_qualify(const struct moment *moment, json_t *findings);

/* A new object: the error of each category of the ledger that is an estimate. */
json_t *sampled_ledger_errors(const struct moment *moment);

/* The note on what the figures are worth. The caller frees it. */
char *sampled_note(const struct moment *moment);

#endif
