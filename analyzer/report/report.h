/* The report on one snapshot, gathered as JSON and then set as text. The text is made from the JSON
 * alone, so the two cannot disagree. docs/commands/report.md describes the keys. */
#ifndef ANALYZER_REPORT_REPORT_H
#define ANALYZER_REPORT_REPORT_H

#include "analyzer/diagnosis/diagnosis.h"

enum { REPORT_FORMAT_VERSION = 1, REPORT_FRAMES = 4 };

/* A new object whose lists of sites and processes have at most `most` rows. `snapshot_id` is 0 if
 * the recording has no snapshot; `was_chosen` says that the diagnosis picked it. `path` is the file
 * as the user named it. Errors are the diagnosis's. */
json_t *report_gather(struct diagnosis *diagnosis, const char *path, int64_t snapshot_id,
                      bool was_chosen, int64_t most);

/* Writes it on standard output, with so many frames of the verdict's stack; 0 shows all. Any number
 * but REPORT_FRAMES also shows the stacks of further findings. */
void report_print(const json_t *report, size_t frames);

#endif
