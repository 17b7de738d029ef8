/* Orders events across threads without a shared write on every event.
 *
 * Every event has a stamp, and the recorder merges rings by stamp. Only events on the same memory
 * need a strict order, so each megabyte of address space has an owner: the ring that last recorded
 * an event in it. The owner just reads the image's clock, which stays in its cache. Anyone else
 * makes itself the owner and then takes a ticket: it advances the clock by 2 and uses the odd value
 * between, which is above every stamp before it and below every stamp after it.
 *
 * An owner reads the clock before it checks that it is the owner, so whoever takes over later is
 * sure to get a higher stamp. A release is published before the allocator sees it, so the recorder
 * never meets a reuse without the release that allowed it.
 *
 * Unrelated small blocks of different threads are ordered only to within one of the recorder's
 * rounds, each of which advances the clock. Large blocks always take a ticket, which keeps peaks
 * true.
 */
#ifndef PRELOAD_SHIM_EVENTS_ORDER_H
#define PRELOAD_SHIM_EVENTS_ORDER_H

#include "preload/shim/events/state.h"

enum { ORDER_REGION_SHIFT = 20, ORDER_REGIONS = 1 << 15, ORDER_LARGE_BYTES = 32 << 10 };

extern _Atomic uint16_t region_owners[ORDER_REGIONS];

static inline uint64_t order_ticket(struct image_page *image)
{
    return atomic_fetch_add(&image->clock, 2) + 1;
}

ALWAYS_INLINE _Atomic uint16_t *order_owner_of(uintptr_t address)
{
    return &region_owners[(address >> ORDER_REGION_SHIFT) % ORDER_REGIONS];
}

/* Whether order_stamp would give `stamp` again for a small block. */
ALWAYS_INLINE bool order_is_unchanged(struct image_page *image, uint16_t owner, uintptr_t address,
                                      uint64_t stamp)
{
    return atomic_load_explicit(&image->clock, memory_order_acquire) == stamp &&
           atomic_load_explicit(order_owner_of(address), memory_order_relaxed) == owner;
}

/* The stamp for an event on a block, recorded in ring `owner`. */
ALWAYS_INLINE uint64_t order_stamp(struct image_page *image, uint16_t owner, uintptr_t address,
                                   size_t size)
{
    _Atomic uint16_t *slot = order_owner_of(address);
    uint64_t now = atomic_load_explicit(&image->clock, memory_order_acquire);
    if (LIKELY(atomic_load_explicit(slot, memory_order_relaxed) == owner)) {
        if (LIKELY(size < ORDER_LARGE_BYTES))
            return now;
    } else {
        atomic_store_explicit(slot, owner, memory_order_relaxed);
    }
    return order_ticket(image);
}

#endif
