/* Arrays of struct span. An array is *joined* if its spans are in order and none touches another.
 */
#ifndef COMMON_SYSTEM_SPANS_H
#define COMMON_SYSTEM_SPANS_H

#include "common/system/residency.h"

GArray *spans_new(void);

/* Appends a span, or extends the last one if that touches it. */
void spans_add(GArray *spans, struct span span);

/* Sorts them, and joins those that touch. */
void spans_join(GArray *spans);

uint64_t spans_bytes(const GArray *spans);

/* The rest need spans that are in order and disjoint. */

/* The index of the first that ends after `address`; their number if none does. */
size_t spans_search(const GArray *spans, uint64_t address);

/* The one that holds `address`, or NULL. `spans` may be NULL. */
const struct span *spans_holding(const GArray *spans, uint64_t address);

static inline bool spans_meet(const GArray *spans, struct span range)
{
    size_t first = spans_search(spans, range.start);
    return first < spans->len && g_array_index(spans, struct span, first).start < range.end;
}

/* How many bytes of `range` they cover. */
uint64_t spans_overlap(const GArray *spans, struct span range);

#endif
