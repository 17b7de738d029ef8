/* Recognises a call stack that a thread has had before, without a walk.
 *
 * An entry lists every word of the stack that a walk depended on, and where it was. If the caller's
 * registers and those words are the same again, so is the walk. A hash only chooses the entry: all
 * of its words are then compared, with loads that do not wait for each other.
 *
 * A cache holds the stacks of one thread, and is not reentrant. It is valid for one generation of
 * rules, which also vouches that the words can still be read. It is emptied when full.
 */
#ifndef PRELOAD_SHIM_UNWIND_STACK_CACHE_H
#define PRELOAD_SHIM_UNWIND_STACK_CACHE_H

#include <stdalign.h>

#include "preload/shim/unwind/walk.h"
#include "preload/wire/records.h"

enum {
    STACK_CACHE_INDEX_BITS = 13,
    STACK_CACHE_UNIT_BYTES = 16, /* in which the indexes give an entry's place */
    STACK_CACHE_MAX_BYTES = STACK_CACHE_UNIT_BYTES << 16,
    STACK_GROUP_WORDS = 4,
};

struct stack_group {
    uint32_t offsets[STACK_GROUP_WORDS]; /* in bytes from the entry's `sp` */
    uintptr_t words[STACK_GROUP_WORDS];
};

struct cached_stack {
    alignas(STACK_CACHE_UNIT_BYTES) uintptr_t ip;
    uintptr_t sp;
    uintptr_t fp, fp_mask; /* both 0 if the walk did not depend on it */
    uint32_t hash;
    uint32_t id; /* entries are numbered from 0 */
    uint16_t depth, group_count;
    /* How many groups it takes to tell apart the stacks that have had this `ip` and `sp`. */
    uint16_t hashed_groups;
    /* Return addresses from the one after `ip` outwards; then other saved words. A repeated word
     * fills the last group. */
    struct stack_group groups[];
};

struct stack_cache {
    uint32_t generation;
    uint32_t count, used_bytes, capacity_bytes; /* bytes count from the start of this struct */
    uint64_t hits, misses;                      /* since it was emptied */
    /* Open addressing, at most half full; 0 is a free place. The first has the latest entry for
     * each `ip` and `sp`. */
    uint16_t by_caller[1 << STACK_CACHE_INDEX_BITS], by_hash[1 << STACK_CACHE_INDEX_BITS];
};

/* `cache` has `capacity_bytes` of memory, more than its struct and at most STACK_CACHE_MAX_BYTES.
 */
void stack_cache_clear(struct stack_cache *cache, uint32_t capacity_bytes, uint32_t generation);

/* Whether the next stack might not fit. */
bool stack_cache_is_full(const struct stack_cache *cache, const struct walker *walker);

/* Keeps the stack that `walker` has just found, which must fit. Returns its entry if that is new;
 * NULL if it had one, or cannot be kept. */
const struct cached_stack *stack_cache_add(struct stack_cache *cache, const struct walker *walker,
                                           const struct caller *caller);

/* Stores the entry's `depth` return addresses, outermost first. */
void cached_stack_frames(const struct cached_stack *stack, uintptr_t *ips);

ALWAYS_INLINE struct cached_stack *stack_cache_at(struct stack_cache *cache, uint16_t place)
{
    return (struct cached_stack *)((char *)cache + (size_t)place * STACK_CACHE_UNIT_BYTES);
}

ALWAYS_INLINE uint32_t stack_hash_end(uintptr_t hash)
{
    return (uint32_t)(hash * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

ALWAYS_INLINE uintptr_t rotated(uintptr_t word, unsigned bits)
{
    return word << bits | word >> (8 * WORD - bits);
}

ALWAYS_INLINE uintptr_t stack_hash_begin(const struct caller *caller)
{
    return rotated(caller->sp, 17) + caller->ip;
}

/* The place in `by_caller` for this caller, which may be free. */
ALWAYS_INLINE uint16_t *stack_cache_by_caller(struct stack_cache *cache,
                                              const struct caller *caller)
{
    size_t at = stack_hash_end(stack_hash_begin(caller));
    for (at >>= 32 - STACK_CACHE_INDEX_BITS;; at = (at + 1) % COUNT_OF(cache->by_caller)) {
        const struct cached_stack *stack = stack_cache_at(cache, cache->by_caller[at]);
        if (UNLIKELY(cache->by_caller[at] == 0) ||
            LIKELY(stack->sp == caller->sp && stack->ip == caller->ip))
            return &cache->by_caller[at];
    }
}

/* Likewise in `by_hash`. */
ALWAYS_INLINE uint16_t *stack_cache_by_hash(struct stack_cache *cache, const struct caller *caller,
                                            uint32_t hash)
{
    size_t at = hash >> (32 - STACK_CACHE_INDEX_BITS);
    for (;; at = (at + 1) % COUNT_OF(cache->by_hash)) {
        const struct cached_stack *stack = stack_cache_at(cache, cache->by_hash[at]);
        if (UNLIKELY(cache->by_hash[at] == 0) ||
            LIKELY(stack->hash == hash && stack->sp == caller->sp && stack->ip == caller->ip))
            return &cache->by_hash[at];
    }
}

ALWAYS_INLINE uintptr_t stack_word(uintptr_t sp, const struct stack_group *group, size_t i)
{
    return *(const uintptr_t *)(sp + group->offsets[i]);
}

/* These three read the stack at the entry's offsets. Its `sp` must be the caller's. */
ALWAYS_INLINE uint32_t cached_stack_hash_now(const struct cached_stack *stack,
                                             const struct caller *caller)
{
    uintptr_t sp = caller->sp, hash = stack_hash_begin(caller) ^ (caller->fp & stack->fp_mask);
    size_t count =
        stack->hashed_groups < stack->group_count ? stack->hashed_groups : stack->group_count;
    for (const struct stack_group *group = stack->groups; count-- > 0; group++) {
        uintptr_t pair = rotated(stack_word(sp, group, 0), 7) + stack_word(sp, group, 1);
        uintptr_t other = rotated(stack_word(sp, group, 2), 7) + stack_word(sp, group, 3);
        hash = rotated(hash, 29) + (rotated(pair, 14) + other);
    }
    return stack_hash_end(hash);
}

ALWAYS_INLINE bool stack_group_is_current(const struct stack_group *group, uintptr_t sp)
{
    return LIKELY(stack_word(sp, group, 0) == group->words[0]) &&
           LIKELY(stack_word(sp, group, 1) == group->words[1]) &&
           LIKELY(stack_word(sp, group, 2) == group->words[2]) &&
           LIKELY(stack_word(sp, group, 3) == group->words[3]);
}

ALWAYS_INLINE bool cached_stack_is_current(const struct cached_stack *stack,
                                           const struct caller *caller)
{
    const struct stack_group *group = stack->groups, *end = group + stack->group_count;
    do {
        if (!stack_group_is_current(group, caller->sp))
            return false;
    } while (++group < end);
    return (caller->fp & stack->fp_mask) == stack->fp;
}

/* The entry of the caller's stack, or NULL if it must be walked. */
ALWAYS_INLINE const struct cached_stack *stack_cache_find(struct stack_cache *cache,
                                                          const struct caller *caller)
{
    uint16_t place = *stack_cache_by_caller(cache, caller);
    if (UNLIKELY(place == 0 ||
                 cache->generation != atomic_load_explicit(&rule_generation, memory_order_acquire)))
        return NULL;
    const struct cached_stack *stack = stack_cache_at(cache, place);
    /* The caller's other stacks mostly have their words in the same places. */
    if (stack->hashed_groups > 0) {
        place = *stack_cache_by_hash(cache, caller, cached_stack_hash_now(stack, caller));
        if (UNLIKELY(place == 0))
            return NULL;
        stack = stack_cache_at(cache, place);
    }
    if (UNLIKELY(!cached_stack_is_current(stack, caller)))
        return NULL;
    cache->hits++;
    return stack;
}

#endif
