/* Why a run held the memory that it did, and what to do. Data goes through five stages, one way:
 *
 *   moments.h -> evidence.h -> causes.h -> ranking.h -> words/
 *
 * This file runs them. A finding is a JSON object of plain text, which is not yet safe for any
 * output; docs/commands/report.md lists its keys.
 *
 * Cost: indexed queries over the totals of a few snapshots; none reads `blocks` or `holes`.
 */
#ifndef ANALYZER_DIAGNOSIS_DIAGNOSIS_H
#define ANALYZER_DIAGNOSIS_DIAGNOSIS_H

#include "analyzer/diagnosis/moment.h"

/* Remembers what it has judged. Every call reports through `error`, which must not be NULL, and
 * does nothing of use once that is set; check it once, at the end. */
struct diagnosis *diagnosis_new(sqlite3 *db, GError **error);
void diagnosis_free(struct diagnosis *diagnosis);
typedef struct diagnosis Diagnosis;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Diagnosis, diagnosis_free)

/* The snapshot that best explains a process, or the whole run if `process_id` is 0. It is 0 if
 * there is none. */
int64_t diagnosis_choose(struct diagnosis *diagnosis, int64_t process_id);

/* A `snapshot_id` of 0 stands for a recording that has none. The result lasts as long as
 * `diagnosis`. */
const struct moment *diagnosis_moment(struct diagnosis *diagnosis, int64_t snapshot_id);

bool diagnosis_is_healthy(struct diagnosis *diagnosis, int64_t snapshot_id);

/* A new array of at least one finding. The first is the verdict. */
json_t *diagnosis_findings(struct diagnosis *diagnosis, int64_t snapshot_id);

/* A new array of the ids of the process's other snapshots whose verdicts add to those findings. */
GArray *diagnosis_other_moments(struct diagnosis *diagnosis, int64_t snapshot_id);

#endif
