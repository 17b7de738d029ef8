/* The steps that every hook for blocks is made of. The shim must have started.
 *
 * Calls made while the allocator runs are recorded like any other, since they may come from a
 * signal handler or a new-handler, or be real blocks of the allocator's own. The exception is a
 * call that only passes the outer one on, as when calloc calls malloc or operator delete calls
 * free: `self.last_block` and `self.releasing` see that the address is the same.
 */
#ifndef PRELOAD_SHIM_HOOKS_BLOCKS_H
#define PRELOAD_SHIM_HOOKS_BLOCKS_H

#include <errno.h>

#include "preload/shim/events/emit.h"
#include "preload/shim/events/modules.h"
#include "preload/shim/hooks/allocator.h"
#include "preload/shim/hooks/sampled.h"

/* One call to an allocator, from the hook's entry to its return. */
struct call {
    struct caller caller;
    const struct allocator *allocator;
    enum ring_tag tag;
    uint64_t size;    /* UINT64_MAX if it overflowed */
    size_t alignment; /* for RING_ALIGNED */
};

ALWAYS_INLINE uint64_t array_bytes(size_t count, size_t size)
{
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? UINT64_MAX : bytes;
}

/* A pointer scan would take the address itself for a reason why the block is not lost. */
ALWAYS_INLINE uintptr_t disguised(const void *block)
{
    return -(uintptr_t)block;
}

ALWAYS_INLINE void allocation_begin(void)
{
    self.last_block = 0;
    self.in_allocator++;
}

/* Records any block, unless the call only passes an outer one on. */
void record_any_block(const struct call *call, void *block);

ALWAYS_INLINE uint64_t usable_and_alignment(const struct call *call, uint64_t usable)
{
    if (call->tag == RING_ALIGNED && call->alignment > 1)
        usable |= (uint64_t)(64 - __builtin_clzll(call->alignment - 1)) << RING_ALIGNMENT_SHIFT;
    return usable;
}

/* The usual case, inline: a call of the program's own, which is inside no other. Returns false,
 * having done nothing, for the rest. Nothing takes the call's address, so it stays in registers. */
ALWAYS_INLINE bool record_usual_block(const struct call *call, void *block)
{
    if (UNLIKELY(self.in_allocator > 0 || extent_contains(loader_extent, call->caller.ip)))
        return false;
    size_t usable = allocator_usable(call->allocator, block, (size_t)call->size);
    enum sampled_choice choice = sampled_choose(block, (size_t)call->size, usable);
    if (choice == SAMPLED_IN) {
        struct caller caller = call->caller;
        emit_block(&caller, call->tag, (uintptr_t)block, (size_t)call->size,
                   usable_and_alignment(call, usable));
    }
    return choice != SAMPLED_UNDECIDED;
}

/* For a rare branch. It is made field by field, which compilers put off until then. */
#define COPY_OF_CALL(from) \
    (&(struct call){{(from)->caller.ip, (from)->caller.sp, (from)->caller.fp}, \
                    (from)->allocator, \
                    (from)->tag, \
                    (from)->size, \
                    (from)->alignment})

ALWAYS_INLINE void record_block(const struct call *call, void *block)
{
    if (UNLIKELY(!record_usual_block(call, block)))
        record_any_block(COPY_OF_CALL(call), block);
}

void record_block_failure(const struct call *call, int error);

/* Ends what allocation_begin began. `block` is what the allocator returned, and is returned. */
ALWAYS_INLINE void *allocation_end(const struct call *call, void *block)
{
    self.in_allocator--;
    if (UNLIKELY(block == NULL))
        record_block_failure(COPY_OF_CALL(call), errno);
    else if (LIKELY(disguised(block) != self.last_block))
        record_block(call, block);
    return block;
}

/* Records a release before the allocator can reuse the address. Returns what release_end needs. */
ALWAYS_INLINE void *release_begin(const struct allocator *allocator, void *block)
{
    void *outer = self.releasing;
    if (LIKELY(block != NULL && block != outer)) {
        size_t usable = allocator_usable(allocator, block, 0);
        if (sampled_release(block, &usable))
            emit_free((uintptr_t)block, usable);
    }
    if (self.last_block == disguised(block))
        self.last_block = 0;
    self.releasing = block;
    self.in_allocator++;
    return outer;
}

ALWAYS_INLINE void release_end(void *outer)
{
    self.in_allocator--;
    self.releasing = outer;
}

struct resize {
    void *block;
    void *outer;
    size_t old_usable, freed_bytes; /* the latter as the live counters weigh it */
    bool recorded, announced;
};

/* Around any call that may move `block`. `call->tag` is RING_RESIZED. `freed` says that a NULL
 * result means the block is gone, not that the call failed. resize_end returns `result`. */
struct resize resize_begin(const struct call *call, void *block);
void *resize_end(struct call *call, const struct resize *resize, void *result, bool freed);

/* The standard functions, for any allocator. */

ALWAYS_INLINE void *traced_malloc(const struct allocator *allocator, struct caller caller,
                                  size_t size)
{
    struct call call = {caller, allocator, RING_MALLOC, size, 0};
    allocation_begin();
    return allocation_end(&call, allocator->malloc(size));
}

ALWAYS_INLINE void *traced_calloc(const struct allocator *allocator, struct caller caller,
                                  size_t count, size_t size)
{
    struct call call = {caller, allocator, RING_CALLOC, array_bytes(count, size), 0};
    allocation_begin();
    return allocation_end(&call, allocator->calloc(count, size));
}

ALWAYS_INLINE void traced_free(const struct allocator *allocator, struct caller caller, void *block)
{
    if (block == NULL)
        return;
    if (UNLIKELY(extent_contains(loader_extent, caller.ip)))
        modules_loader_frees(block);
    void *outer = release_begin(allocator, block);
    allocator->free(block);
    release_end(outer);
}

void *traced_resize(struct call *call, void *block);

/* Some interpreters make every allocation through realloc(NULL). */
ALWAYS_INLINE void *traced_realloc(const struct allocator *allocator, struct caller caller,
                                   void *block, size_t size)
{
    struct call call = {caller, allocator, RING_MALLOC, size, 0};
    if (block != NULL)
        return traced_resize(COPY_OF_CALL(&call), block);
    allocation_begin();
    return allocation_end(&call, allocator->realloc(NULL, size));
}

int traced_posix_memalign(const struct allocator *allocator, struct caller caller, void **out,
                          size_t alignment, size_t size);

/* `function` is the allocator's aligned_alloc or memalign. */
void *traced_memalign(const struct allocator *allocator, struct caller caller,
                      void *(*function)(size_t, size_t), size_t alignment, size_t size);

#endif
