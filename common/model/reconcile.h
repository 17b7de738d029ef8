/* Corrects an address space from the kernel's own map. */
#ifndef COMMON_MODEL_RECONCILE_H
#define COMMON_MODEL_RECONCILE_H

#include "common/model/address_space.h"

/* What each region is, judged by the map alone. The caller frees the array. */
enum memory_type *classify_regions(const struct trace_snapshot *snapshot);

/* Makes `space` agree with a snapshot during which no mapping call happened. What no call
 * explains becomes a segment with no stack. */
void reconcile(struct address_space *space, const struct trace_snapshot *snapshot);

#endif
