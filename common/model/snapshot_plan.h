/* Chooses which of a trace's snapshots to keep, so that a long run costs no more than a short one.
 *
 * Every mark, failure and end is kept. Of a process's peaks only the highest is, and of its
 * periodic snapshots at most 8, spread evenly in time, or 5 if its resident size is steady. Of its
 * steady states the last and the two longest are kept, and of the moments before a release the
 * last.
 */
#ifndef COMMON_MODEL_SNAPSHOT_PLAN_H
#define COMMON_MODEL_SNAPSHOT_PLAN_H

#include "common/trace/file.h"

/* Whether to keep each snapshot of a trace_file's `index`, by its number. The caller frees it. */
bool *plan_snapshots(const GArray *index);

#endif
