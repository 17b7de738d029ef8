/* A channel is a ring together with what its reader already knows: the current stamp, thread and
 * call stack. Each thread gets one at its first event and hands it back when it exits, so the
 * tracer's memory follows the number of live threads. */
#ifndef PRELOAD_SHIM_EVENTS_CHANNEL_H
#define PRELOAD_SHIM_EVENTS_CHANNEL_H

#include "preload/shim/events/memory.h"
#include "preload/shim/events/script_stack.h"
#include "preload/shim/events/state.h"
#include "preload/shim/unwind/stack_cache.h"
#include "preload/wire/producer.h"

struct channel {
    struct ring_producer ring;
    uint64_t stamp;
    uint64_t freed_bytes;
    uint16_t index;            /* of its ring */
    uint32_t tid;              /* 0: free for another thread */
    struct stack_cache *cache; /* NULL while stacks are only walked */
    struct stack_cache *cache_memory;
    uint32_t walks_until_cache;
    struct channel *next;
    struct channel *next_free;
    struct walker walker;
    struct script_stack script;
};

/* Ring 0. Use it under the process lock. */
extern struct channel shared_channel;

/* Called once, before any thread is created. */
void channels_prepare(void);

/* Maps the image's page and its first ring from the recorder's file. Returns NULL on failure. */
struct image_page *channels_open(int fd, const struct ring_plan *plan,
                                 struct session_page *session);

/* Sees to it that the calling thread's exit is recorded, whether or not it gets a channel. */
void channel_watch_exit(void);

/* Gives the calling thread a channel of its own, or marks it ringless. */
void channel_acquire(void);

/* Called after each walk for a small block; only a thread that makes many is given a cache. Returns
 * what stack_cache_add does, and the reader must then be told the id. */
const struct cached_stack *channel_cache_stack(struct channel *channel,
                                               const struct caller *caller);

/* Under the process lock: visits every ring, channel and cache, and the shared pages. */
void channels_visit_memory(memory_visitor *visit);

/* In a forked child: unmaps the parent's rings. */
void channels_discard(void);

#endif
