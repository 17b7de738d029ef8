#include "preload/wire/consumer.h"

#include <limits.h>

#include "preload/wire/sys.h"
#include "schema/invariant.h"

void ring_consumer_init(struct ring_consumer *ring, void *memory, uint32_t data_bytes)
{
    INVARIANT(data_bytes >= sizeof(uint64_t) && (data_bytes & (data_bytes - 1)) == 0);
    *ring = (struct ring_consumer){
        .header = memory,
        .words = (const uint64_t *)((char *)memory + RING_HEADER_BYTES),
        .mask = data_bytes / sizeof(uint64_t) - 1,
    };
}

bool ring_poll(struct ring_consumer *ring, uint32_t *count)
{
    ring->head = atomic_load_explicit(&ring->header->head, memory_order_acquire);
    ring->freed_bytes = atomic_load_explicit(&ring->header->freed_bytes, memory_order_relaxed);
    *count = (uint32_t)ring->head - ring->position;
    if (*count == 0)
        return ring->head == ring_pack_head(ring->position, ring->sum);
    return *count <= ring->mask + 1;
}

static uint64_t copy_and_sum(uint64_t *restrict out, const uint64_t *restrict in, size_t count,
                             uint64_t sum)
{
    for (size_t i = 0; i < count; i++) {
        out[i] = in[i];
        sum = ring_checksum_add(sum, out[i]);
    }
    return sum;
}

bool ring_take(struct ring_consumer *ring, uint64_t *out)
{
    uint32_t count = (uint32_t)ring->head - ring->position;
    INVARIANT(count <= ring->mask + 1); /* ring_poll has passed it */
    uint32_t start = ring->position & ring->mask;
    uint32_t to_end = ring->mask + 1 - start;
    uint32_t first = count < to_end ? count : to_end;
    ring->sum = copy_and_sum(out, ring->words + start, first, ring->sum);
    ring->sum = copy_and_sum(out + first, ring->words, count - first, ring->sum);
    ring->position += count;
    return ring->head == ring_pack_head(ring->position, ring->sum);
}

void ring_acknowledge(struct ring_consumer *ring, uint32_t unserved)
{
    struct ring_header *header = ring->header;
    uint32_t served = ring->position - unserved;
    if (atomic_load(&header->tail) == ring->position && atomic_load(&header->served) == served)
        return;
    atomic_store(&header->tail, ring->position);
    atomic_store(&header->served, served);
    ring_wake_producer(ring);
}

void ring_wake_producer(struct ring_consumer *ring)
{
    atomic_fetch_add(&ring->header->progress, 1);
    if (atomic_exchange(&ring->header->waiting, 0))
        sys_futex_wake(&ring->header->progress, INT_MAX);
}

bool ring_is_quiet(const struct ring_consumer *ring)
{
    return (uint32_t)atomic_load(&ring->header->head) == ring->position;
}
