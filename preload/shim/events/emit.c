#include "preload/shim/events/emit.h"

#include <sys/resource.h>

#include "preload/shim/events/fork.h"
#include "preload/shim/events/peak.h"
#include "preload/shim/unwind/verify.h"
#include "preload/wire/sys.h"

enum {
    PREFIX_WORDS = 3, /* a stamp, a thread and the first word of a stack */
    FAILED_STACKS = 1024,
};

_Atomic uint16_t region_owners[ORDER_REGIONS];

/* What has to go into a ring ahead of an event. */
struct prefix {
    uint64_t stamp;
    uint32_t tid; /* 0: unchanged */
    struct stack_change stack;
};

ALWAYS_INLINE bool begin_event(struct channel *channel, const struct prefix *prefix, uint32_t words,
                               struct ring_cursor *cursor)
{
    enum ring_status status =
        ring_reserve(&channel->ring, PREFIX_WORDS + prefix->stack.added + words);
    if (UNLIKELY(status != RING_OK)) {
        session_stop(status);
        return false;
    }
    bool new_stamp = prefix->stamp != channel->stamp;
    if (UNLIKELY(new_stamp) && atomic_load(&channel->ring.session->idle))
        ring_bell(channel->ring.session);

    *cursor = ring_cursor(&channel->ring);
    if (UNLIKELY(new_stamp)) {
        channel->stamp = prefix->stamp;
        ring_put(cursor, ring_word(RING_STAMP, prefix->stamp));
    }
    if (prefix->tid != 0)
        ring_put(cursor, ring_word(RING_THREAD, prefix->tid));
    if ((prefix->stack.dropped | prefix->stack.added) != 0) {
        uint32_t added = prefix->stack.added, kept = channel->walker.depth - added;
        ring_put(cursor, ring_word(RING_STACK, kept << 16 | added));
        const uintptr_t *frames = channel->walker.ip + kept;
        for (uint32_t i = 0; i < added; i++)
            ring_put(cursor, frames[i]);
    }
    return true;
}

/* Returns the calling thread's channel, or NULL if the shared one must do. The caller ends its use
 * with set_writing(false). */
ALWAYS_INLINE struct channel *claim_own_channel(void)
{
    if (UNLIKELY(self.channel == NULL) && !self.ringless)
        channel_acquire();
    if (UNLIKELY(self.writing || self.channel == NULL))
        return NULL;
    set_writing(true);
    return self.channel;
}

ALWAYS_INLINE void send_script_stack(struct channel *channel, enum ring_tag tag, const void *body)
{
    if (UNLIKELY(interpreter != NULL))
        script_stack_send(&channel->script, &channel->ring, tag, body);
}

static void put_body(struct ring_cursor *cursor, const char *body, size_t size)
{
    for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, body + offset, size - offset < sizeof word ? size - offset : sizeof word);
        ring_put(cursor, word);
    }
}

static uint32_t words_for(size_t size)
{
    return (uint32_t)((size + sizeof(uint64_t) - 1) / sizeof(uint64_t));
}

static void write_record(struct channel *channel, const struct prefix *prefix, uint64_t first,
                         const void *body, size_t size)
{
    struct ring_cursor cursor;
    if (!begin_event(channel, prefix, 1 + words_for(size), &cursor))
        return;
    ring_put(&cursor, first);
    put_body(&cursor, body, size);
    ring_commit(&channel->ring, &cursor);
}

static __attribute__((noinline)) uint32_t write_shared(const struct caller *caller, uint64_t first,
                                                       const void *body, size_t size)
{
    struct channel *channel = &shared_channel;
    process_lock();
    struct image_page *image = process.image;
    if (image != NULL) {
        struct prefix prefix = {0};
        if (caller != NULL) {
            send_script_stack(channel, (uint8_t)first, body);
            prefix.stack = walk_carefully(&channel->walker, caller);
        }
        uint32_t tid = self.channel != NULL ? self.channel->tid : (uint32_t)SYS(gettid, 0);
        if (tid != channel->tid)
            prefix.tid = channel->tid = tid;
        prefix.stamp = order_ticket(image);
        write_record(channel, &prefix, first, body, size);
    }
    uint32_t position = channel->ring.position;
    process_unlock();
    return position;
}

static __attribute__((noinline)) void verify_cached(const struct cached_stack *stack,
                                                    const struct caller *caller,
                                                    struct image_page *image)
{
    uintptr_t ips[TRACE_MAX_STACK_DEPTH];
    cached_stack_frames(stack, ips);
    verify_stack(ips, stack->depth, caller, image);
}

/* `stack` is NULL if it was walked. */
static __attribute__((noinline)) void take_detours(const struct channel *channel,
                                                   const struct cached_stack *stack,
                                                   const struct caller *caller)
{
    if (verifying_stacks && stack != NULL)
        verify_cached(stack, caller, channel->ring.image);
    else if (verifying_stacks)
        verify_stack(channel->walker.ip, channel->walker.depth, caller, channel->ring.image);
    fork_wait();
}

ALWAYS_INLINE void end_block(const struct channel *channel, const struct cached_stack *stack,
                             const struct caller *caller)
{
    if (UNLIKELY(atomic_load_explicit(&process.detours, memory_order_acquire) != 0))
        take_detours(channel, stack, caller);
    set_writing(false);
}

ALWAYS_INLINE bool is_short(enum ring_tag tag, size_t size, uint64_t usable_and_alignment)
{
    return tag != RING_DRAW && (size | usable_and_alignment << 8 >> 8) < ORDER_LARGE_BYTES;
}

static __attribute__((noinline)) void write_walked(const struct caller *caller, enum ring_tag tag,
                                                   uintptr_t address, size_t size,
                                                   uint64_t usable_and_alignment,
                                                   struct channel *channel)
{
    struct prefix prefix = {.stack = walk(&channel->walker, caller)};
    const struct cached_stack *added =
        is_short(tag, size, usable_and_alignment) ? channel_cache_stack(channel, caller) : NULL;
    prefix.stamp = order_stamp(channel->ring.image, channel->index, address, size);
    struct ring_cursor cursor;
    if (LIKELY(begin_event(channel, &prefix, 1 + RING_BLOCK_WORDS, &cursor))) {
        if (added != NULL)
            ring_put(&cursor, ring_word(RING_STACK_ID, (uint64_t)added->id << 16));
        ring_put(&cursor, ring_word(tag, address));
        ring_put(&cursor, size);
        ring_put(&cursor, usable_and_alignment);
        ring_commit(&channel->ring, &cursor);
    }
    end_block(channel, NULL, caller);
}

static __attribute__((noinline)) void write_short(const struct caller *caller, uint64_t first,
                                                  uint64_t second, const struct cached_stack *stack,
                                                  struct channel *channel)
{
    uintptr_t address = (uintptr_t)(first >> RING_TAG_BITS);
    struct prefix prefix = {.stamp = order_stamp(channel->ring.image, channel->index, address, 0)};
    struct ring_cursor cursor;
    if (LIKELY(begin_event(channel, &prefix, RING_SHORT_WORDS, &cursor))) {
        ring_put(&cursor, first);
        ring_put(&cursor, second);
        ring_commit(&channel->ring, &cursor);
    }
    end_block(channel, stack, caller);
}

/* The usual case makes no call. Every other one is left to a function that ends the event. */
ALWAYS_INLINE void write_block(const struct caller *caller, enum ring_tag tag, uintptr_t address,
                               size_t size, uint64_t usable_and_alignment, struct channel *channel)
{
    const struct cached_stack *stack = NULL;
    if (LIKELY(channel->cache != NULL && is_short(tag, size, usable_and_alignment)))
        stack = stack_cache_find(channel->cache, caller);
    if (UNLIKELY(stack == NULL)) {
        write_walked(caller, tag, address, size, usable_and_alignment, channel);
        return;
    }
    uint64_t first = ring_word(RING_SHORT + tag, address);
    uint64_t second = ring_short_word(stack->id, size, usable_and_alignment);
    if (UNLIKELY(
            channel->ring.limit - channel->ring.position < RING_SHORT_WORDS ||
            !order_is_unchanged(channel->ring.image, channel->index, address, channel->stamp))) {
        write_short(caller, first, second, stack, channel);
        return;
    }
    struct ring_cursor cursor = ring_cursor(&channel->ring);
    ring_put(&cursor, first);
    ring_put(&cursor, second);
    ring_commit(&channel->ring, &cursor);
    end_block(channel, stack, caller);
}

static __attribute__((noinline)) void emit_any_block(const struct caller *caller, enum ring_tag tag,
                                                     uintptr_t address, size_t size,
                                                     uint64_t usable_and_alignment)
{
    if (UNLIKELY(session_image() == NULL))
        return;
    struct channel *channel = claim_own_channel();
    if (UNLIKELY(channel == NULL)) {
        uint64_t body[] = {size, usable_and_alignment};
        write_shared(caller, ring_word(tag, address), body, sizeof body);
        fork_wait();
        return;
    }
    send_script_stack(channel, tag, NULL);
    write_block(caller, tag, address, size, usable_and_alignment, channel);
}

void emit_block(const struct caller *caller, enum ring_tag tag, uintptr_t address, size_t size,
                uint64_t usable_and_alignment)
{
    struct image_page *image = atomic_load_explicit(&process.image, memory_order_acquire);
    struct channel *channel = self.channel;
    if (UNLIKELY(image == NULL || channel == NULL || self.writing || interpreter != NULL)) {
        emit_any_block(caller, tag, address, size, usable_and_alignment);
        return;
    }
    set_writing(true);
    write_block(caller, tag, address, size, usable_and_alignment, channel);
}

void emit_script_block(const struct caller *caller, uintptr_t address, size_t size,
                       uint64_t usable_and_alignment)
{
    struct image_page *image = atomic_load_explicit(&process.image, memory_order_acquire);
    struct channel *channel = self.channel;
    if (UNLIKELY(image == NULL || channel == NULL || self.writing || interpreter == NULL)) {
        emit_block(caller, RING_ALIGNED, address, size, usable_and_alignment);
        return;
    }
    set_writing(true);
    script_stack_send_locked(&channel->script, &channel->ring);
    struct prefix prefix = {.stamp = order_stamp(image, channel->index, address, 0)};
    struct ring_cursor cursor;
    if (LIKELY(begin_event(channel, &prefix, RING_BLOCK_WORDS, &cursor))) {
        ring_put(&cursor, ring_word(RING_ONE_FRAME, address));
        ring_put(&cursor, ring_short_word(0, size, usable_and_alignment));
        ring_put(&cursor, caller->ip);
        ring_commit(&channel->ring, &cursor);
    }
    set_writing(false);
    if (UNLIKELY(atomic_load_explicit(&process.detours, memory_order_acquire) != 0))
        fork_wait();
}

void emit_release(enum ring_tag tag, uintptr_t address, int64_t freed_bytes)
{
    struct image_page *image = session_image();
    if (UNLIKELY(image == NULL))
        return;
    if (UNLIKELY(freed_bytes >= PEAK_RELEASE_BYTES) && tag == RING_FREE)
        peak_before_release();
    struct channel *channel = claim_own_channel();
    if (UNLIKELY(channel == NULL)) {
        process_lock();
        write_shared(NULL, ring_word(tag, address), NULL, 0);
        count_freed(&shared_channel, freed_bytes);
        process_unlock();
        fork_wait();
        return;
    }
    struct prefix prefix = {.stamp = order_stamp(image, channel->index, address, freed_bytes)};
    struct ring_cursor cursor;
    if (LIKELY(begin_event(channel, &prefix, 1, &cursor))) {
        ring_put(&cursor, ring_word(tag, address));
        count_freed(channel, freed_bytes);
        ring_commit(&channel->ring, &cursor);
    }
    set_writing(false);
    if (UNLIKELY(atomic_load_explicit(&process.detours, memory_order_acquire) != 0))
        fork_wait();
}

void emit_pool(const struct caller *caller, enum trace_pool_action action, const void *pool,
               const void *address, size_t size, const char *name)
{
    struct image_page *image = session_image();
    if (image == NULL)
        return;
    struct ring_pool body;
    body.action = action;
    body.pool = (uintptr_t)pool;
    body.address = (uintptr_t)address;
    body.size = size;
    size_t name_bytes = name != NULL ? strnlen(name, sizeof body.name) : 0;
    if (name_bytes > 0)
        memcpy(body.name, name, name_bytes);
    size_t bytes = offsetof(struct ring_pool, name) + name_bytes;

    struct channel *channel = claim_own_channel();
    if (channel == NULL) {
        emit_record(caller, RING_POOL, &body, bytes);
    } else {
        send_script_stack(channel, RING_POOL, NULL);
        struct prefix prefix = {.stack = walk(&channel->walker, caller)};
        prefix.stamp = order_ticket(image);
        write_record(channel, &prefix, ring_word(RING_POOL, words_for(bytes)), &body, bytes);
        set_writing(false);
    }
    fork_wait();
}

/* Whether this is the first failure from the shared channel's current stack. */
static bool note_failed_stack(void)
{
    static uint64_t seen[FAILED_STACKS];
    static size_t count;
    uint64_t hash = (uint64_t)SYS(getpid, 0);
    for (uint32_t i = 0; i < shared_channel.walker.depth; i++)
        hash = (hash ^ hash >> 29 ^ shared_channel.walker.ip[i]) * UINT64_C(0x9e3779b97f4a7c15);
    for (size_t i = 0; i < count; i++)
        if (seen[i] == hash)
            return false;
    if (count == FAILED_STACKS)
        return false;
    seen[count++] = hash;
    return true;
}

void emit_failure(const struct caller *caller, enum trace_failed_call call, uint64_t size,
                  int error, int prot, int flags)
{
    if (session_image() == NULL)
        return;
    struct ring_failure body = {call,
                                size,
                                error,
                                prot,
                                (unsigned)flags,
                                sys_limit(RLIMIT_AS),
                                sys_limit(RLIMIT_DATA),
                                sys_limit(RLIMIT_MEMLOCK)};
    process_lock();
    emit_record(caller, RING_FAILURE, &body, sizeof body);
    bool first = note_failed_stack();
    process_unlock();
    if (first)
        emit_request(RING_FIRST_FAILURE, NULL, 0);
}

uint32_t emit_record(const struct caller *caller, enum ring_tag tag, const void *body, size_t size)
{
    return write_shared(caller, ring_word(tag, words_for(size)), body, size);
}

__attribute__((noinline)) void emit_clear_stack(void)
{
    char below[512];
    explicit_bzero(below, sizeof below);
}

void emit_request(enum ring_tag tag, const void *body, size_t size)
{
    if (session_image() == NULL)
        return;
    uint32_t position = emit_record(NULL, tag, body, size);
    if (process.image == NULL)
        return;
    enum ring_status status = ring_await_served(&shared_channel.ring, position);
    if (status != RING_OK)
        session_stop(status);
}

void emit_tracer_memory(const void *address, size_t size)
{
    uintptr_t start = page_floor((uintptr_t)address);
    struct ring_range body = {start, page_ceiling((uintptr_t)address + size) - start};
    if (process.locks_future) /* it must not use up the program's limit */
        SYS(munlock, address, size);
    emit_record(NULL, RING_TRACER, &body, sizeof body);
}

void emit_thread_start(struct channel *channel)
{
    struct prefix prefix = {.stamp = order_ticket(channel->ring.image), .tid = channel->tid};
    struct ring_cursor cursor;
    if (begin_event(channel, &prefix, 0, &cursor))
        ring_commit(&channel->ring, &cursor);
}
