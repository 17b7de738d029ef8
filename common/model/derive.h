/* Snapshots that outlive their record, and snapshots worked out where none was taken. */
#ifndef COMMON_MODEL_DERIVE_H
#define COMMON_MODEL_DERIVE_H

#include "common/model/address_space.h"

/* Each returns a counted reference to a snapshot with no label. */
struct trace_snapshot *snapshot_copy(const struct trace_snapshot *snapshot);
struct trace_snapshot *snapshot_ref(struct trace_snapshot *snapshot);

/* The map as events left it. Residency, limits and the tracer's regions are those of `last`, the
 * latest snapshot that had a map, which may be NULL. The kernel's totals are UNKNOWN. */
struct trace_snapshot *snapshot_derive(const struct address_space *space,
                                       const struct trace_snapshot *last);

/* Accepts NULL. */
void snapshot_unref(struct trace_snapshot *snapshot);

#endif
