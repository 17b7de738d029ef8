/* What a report cannot show, and why. */
#ifndef ANALYZER_REPORT_CAVEATS_H
#define ANALYZER_REPORT_CAVEATS_H

#include "analyzer/diagnosis/moment.h"

/* A new array of {kind, text}: missing events, hidden blocks, the recorder's remarks, and modules
 * without symbols. `modules` holds the rows of `modules` that the report's call sites lie in. */
json_t *caveats_of(const struct moment *moment, const json_t *modules);

#endif
