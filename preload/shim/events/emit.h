/* Writes events into rings.
 *
 * Every function may be called from any thread or signal handler, leaves errno alone, and does
 * nothing when the process is not being recorded. Heap and pool events go to the thread's own ring
 * where they can; everything else goes to the shared ring, under the process lock.
 */
#ifndef PRELOAD_SHIM_EVENTS_EMIT_H
#define PRELOAD_SHIM_EVENTS_EMIT_H

#include "preload/shim/events/channel.h"
#include "preload/shim/events/order.h"
#include "preload/shim/events/session.h"
#include "preload/wire/records.h"

/* `tag` is RING_MALLOC or one of its kind. */
void emit_block(const struct caller *caller, enum ring_tag tag, uintptr_t address, size_t size,
                uint64_t usable_and_alignment);

/* emit_block for a small RING_ALIGNED that an interpreter makes for itself. Where its script frames
 * are recorded, the native ones are only the caller's. */
void emit_script_block(const struct caller *caller, uintptr_t address, size_t size,
                       uint64_t usable_and_alignment);

/* `tag` is RING_FREE or a resize record of one word. `freed_bytes` feeds the live counters. */
void emit_release(enum ring_tag tag, uintptr_t address, int64_t freed_bytes);

ALWAYS_INLINE void count_freed(struct channel *channel, int64_t bytes)
{
    channel->freed_bytes += (uint64_t)bytes;
    atomic_store_explicit(&channel->ring.header->freed_bytes, channel->freed_bytes,
                          memory_order_relaxed);
}

/* emit_release for RING_FREE, with the usual case inline: it makes no call, so saves no register.
 */
ALWAYS_INLINE void emit_free(uintptr_t address, size_t usable)
{
    struct image_page *image = atomic_load_explicit(&process.image, memory_order_acquire);
    struct channel *channel = self.channel;
    if (LIKELY(image != NULL && channel != NULL && !self.writing && usable < ORDER_LARGE_BYTES)) {
        set_writing(true);
        bool ready = channel->ring.position != channel->ring.limit &&
                     order_is_unchanged(image, channel->index, address, channel->stamp);
        if (LIKELY(ready)) {
            struct ring_cursor cursor = ring_cursor(&channel->ring);
            ring_put(&cursor, ring_word(RING_FREE, address));
            count_freed(channel, (int64_t)usable);
            ring_commit(&channel->ring, &cursor);
        }
        set_writing(false);
        if (LIKELY(ready))
            return;
    }
    emit_release(RING_FREE, address, (int64_t)usable);
}

/* `name` may be NULL. */
void emit_pool(const struct caller *caller, enum trace_pool_action action, const void *pool,
               const void *address, size_t size, const char *name);

/* Records a failure and, the first time for this call stack, waits for a snapshot. */
void emit_failure(const struct caller *caller, enum trace_failed_call call, uint64_t size,
                  int error, int prot, int flags);

/* `caller` is NULL if the record needs no stack. Returns the position after it. */
uint32_t emit_record(const struct caller *caller, enum ring_tag tag, const void *body, size_t size);

/* The same without a stack, but waits until the recorder has acted on it. */
void emit_request(enum ring_tag tag, const void *body, size_t size);

/* Called just before a request that may bring a pointer scan, whose frames would otherwise show
 * stale pointers in the slots that they leave unwritten. */
void emit_clear_stack(void);

void emit_tracer_memory(const void *address, size_t size);

/* Tells the reader of a channel which thread now has it. */
void emit_thread_start(struct channel *channel);

#endif
