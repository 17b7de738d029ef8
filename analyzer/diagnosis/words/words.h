/* The last stage: each finding's sites, remedies and English. It may look further into the database
 * for names and details, but changes no finding's standing. It names no fragtrace command: those
 * are the report's next steps.
 */
#ifndef ANALYZER_DIAGNOSIS_WORDS_WORDS_H
#define ANALYZER_DIAGNOSIS_WORDS_WORDS_H

#include "analyzer/diagnosis/ranking.h"

/* A new array of findings, as diagnosis.h says. */
json_t *words_for(const struct moment *moment, const struct evidence *evidence,
                  const struct verdict *verdict, bool is_run_healthy);

#endif
