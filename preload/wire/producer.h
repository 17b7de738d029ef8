/* The writing end of a ring.
 *
 * Threads: one producer at a time. Only it stores `head`, only the consumer `tail`; each store is a
 * release paired with the other side's acquire load, so words are never read early or reused too
 * soon. Safety: no call allocates, locks, changes errno or is a cancellation point. Not reentrant.
 * Use: ring_reserve, then ring_put at most that many words, then ring_commit.
 */
#ifndef PRELOAD_WIRE_PRODUCER_H
#define PRELOAD_WIRE_PRODUCER_H

#include "preload/wire/compiler.h"
#include "preload/wire/layout.h"
#include "schema/invariant.h"

struct ring_producer {
    struct ring_header *header;
    uint64_t *words;
    uint64_t sum;
    uint32_t mask;
    uint32_t position;
    uint32_t limit; /* the position at which to look at the consumer again */
    struct image_page *image;
    struct session_page *session;
};

/* A copy of the producer's hot fields, which the compiler can keep in registers. */
struct ring_cursor {
    uint64_t *words;
    uint64_t sum;
    uint32_t mask;
    uint32_t position;
};

enum ring_status {
    RING_OK,
    RING_STOPPED, /* the recorder asked for that */
    RING_RECORDER_DEAD,
    RING_RECORDER_STUCK, /* no heartbeat for RING_PATIENCE_SECONDS */
};

enum { RING_PATIENCE_SECONDS = 10, RING_PREFETCH_WORDS = 64 };

/* `memory` holds a zeroed header and then `data_bytes`, a power of two. */
void ring_producer_init(struct ring_producer *ring, void *memory, uint32_t data_bytes,
                        struct image_page *image, struct session_page *session);

/* Waits until `count` words fit; at most half the ring. */
enum ring_status ring_await_space(struct ring_producer *ring, uint32_t count);

/* Waits until the consumer has acted on the record that ends at `position`. Any thread may call it.
 */
enum ring_status ring_await_served(const struct ring_producer *ring, uint32_t position);

/* Asks the recorder for a round now. */
void ring_bell(struct session_page *session);

static inline enum ring_status ring_reserve(struct ring_producer *ring, uint32_t count)
{
    INVARIANT(count <= (ring->mask + 1) / 2);
    if (LIKELY(ring->limit - ring->position >= count))
        return RING_OK;
    return ring_await_space(ring, count);
}

static inline struct ring_cursor ring_cursor(const struct ring_producer *ring)
{
    return (struct ring_cursor){ring->words, ring->sum, ring->mask, ring->position};
}

static inline void ring_put(struct ring_cursor *cursor, uint64_t word)
{
    cursor->words[cursor->position++ & cursor->mask] = word;
    cursor->sum = ring_checksum_add(cursor->sum, word);
}

static inline void ring_commit(struct ring_producer *ring, const struct ring_cursor *cursor)
{
    INVARIANT(cursor->position - ring->position <= ring->limit - ring->position);
    /* The consumer's core has these lines; asking early hides the wait for them. */
    cpu_prefetch_for_write(&cursor->words[(cursor->position + RING_PREFETCH_WORDS) & cursor->mask]);
    ring->position = cursor->position;
    ring->sum = cursor->sum;
    atomic_store_explicit(&ring->header->head, ring_pack_head(cursor->position, cursor->sum),
                          memory_order_release);
}

#endif
