/* Tells a finding once for all the processes that have it, with their count and total.
 *
 * The processes are those that ran at the reported moment. Each is judged at its own mark of the
 * same label, or else at the moment that best explains it. */
#ifndef ANALYZER_REPORT_WORKERS_H
#define ANALYZER_REPORT_WORKERS_H

#include "analyzer/diagnosis/diagnosis.h"

/* Gives each of the moment's `findings` the key `workers`, and a sentence where others share it.
 * Returns a new array of the problems that only other processes have, the largest first. */
json_t *workers_compare(struct diagnosis *diagnosis, const struct moment *moment, json_t *findings);

#endif
