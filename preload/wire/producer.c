#include "preload/wire/producer.h"

#include "preload/wire/sys.h"

enum { WAIT_SLICE_MS = 100 };

void ring_producer_init(struct ring_producer *ring, void *memory, uint32_t data_bytes,
                        struct image_page *image, struct session_page *session)
{
    uint32_t capacity = data_bytes / sizeof(uint64_t);
    INVARIANT(capacity >= 4 && (capacity & (capacity - 1)) == 0);
    *ring = (struct ring_producer){
        .header = memory,
        .words = (uint64_t *)((char *)memory + RING_HEADER_BYTES),
        .mask = capacity - 1,
        .limit = capacity / 4,
        .image = image,
        .session = session,
    };
}

void ring_bell(struct session_page *session)
{
    atomic_fetch_add(&session->bell, 1);
    if (atomic_load(&session->waiting))
        sys_futex_wake(&session->bell, 1);
}

static enum ring_status recorder_status(const struct ring_producer *ring)
{
    /* A stray write over the page may have cleared `stop` again. */
    if (atomic_load(&ring->image->stop) || atomic_load(&ring->image->magic) != IMAGE_MAGIC)
        return RING_STOPPED;
    if (atomic_load(&ring->session->alive.word) & FUTEX_OWNER_DIED)
        return RING_RECORDER_DEAD;
    return RING_OK;
}

/* Waits until `counter` is at or after `target`, but not after `ceiling`: that would be garbage. */
static enum ring_status await(const struct ring_producer *ring, const _Atomic uint32_t *counter,
                              uint32_t target, uint32_t ceiling)
{
    uint32_t heartbeat = atomic_load(&ring->image->heartbeat);
    int64_t last_beat_ms = sys_monotonic_ms();
    for (;;) {
        uint32_t progress = atomic_load(&ring->header->progress);
        atomic_store(&ring->header->waiting, 1);
        enum ring_status status = recorder_status(ring);
        if (status != RING_OK || atomic_load(counter) - target <= ceiling - target)
            return status;
        ring_bell(ring->session);
        sys_futex_wait(&ring->header->progress, progress, WAIT_SLICE_MS);

        int64_t now_ms = sys_monotonic_ms();
        uint32_t beat = atomic_load(&ring->image->heartbeat);
        if (beat != heartbeat) {
            heartbeat = beat;
            last_beat_ms = now_ms;
        } else if (now_ms - last_beat_ms >= RING_PATIENCE_SECONDS * 1000) {
            return RING_RECORDER_STUCK;
        }
    }
}

enum ring_status ring_await_space(struct ring_producer *ring, uint32_t count)
{
    uint32_t capacity = ring->mask + 1;
    uint32_t quarter = capacity / 4;
    enum ring_status status = recorder_status(ring);
    while (status == RING_OK) {
        uint32_t unread =
            ring->position - atomic_load_explicit(&ring->header->tail, memory_order_acquire);
        if (unread <= capacity - count) {
            uint32_t space = capacity - unread;
            uint32_t step = count > quarter ? count : quarter;
            ring->limit = ring->position + (space < step ? space : step);
            INVARIANT(ring->limit - ring->position >= count);
            if (unread >= quarter / 2)
                ring_bell(ring->session);
            break;
        }
        status = await(ring, &ring->header->tail, ring->position - capacity / 2, ring->position);
    }
    return status;
}

enum ring_status ring_await_served(const struct ring_producer *ring, uint32_t position)
{
    enum ring_status status = await(ring, &ring->header->served, position, position + INT32_MAX);
    for (int i = 0; i < RING_DEFERRED_SLOTS && status == RING_OK; i++)
        if (atomic_load(&ring->header->deferred[i]) == position)
            status = await(ring, &ring->header->deferred[i], position + 1, position - 1);
    return status;
}
