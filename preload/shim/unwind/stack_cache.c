#include "preload/shim/unwind/stack_cache.h"

#include "schema/invariant.h"

_Static_assert(2 * RING_STACK_IDS <= 1 << STACK_CACHE_INDEX_BITS, "an index always has room");

static uint32_t in_whole_units(size_t bytes)
{
    return (uint32_t)(bytes + STACK_CACHE_UNIT_BYTES - 1) & -(uint32_t)STACK_CACHE_UNIT_BYTES;
}

void stack_cache_clear(struct stack_cache *cache, uint32_t capacity_bytes, uint32_t generation)
{
    INVARIANT(capacity_bytes > sizeof *cache && capacity_bytes <= STACK_CACHE_MAX_BYTES);
    memset(cache, 0, sizeof *cache);
    cache->generation = generation;
    cache->used_bytes = in_whole_units(sizeof *cache);
    cache->capacity_bytes = capacity_bytes;
}

static uint32_t count_groups(const struct walker *walker)
{
    return (walker->depth - 1 + walker->check_count + STACK_GROUP_WORDS - 1) / STACK_GROUP_WORDS;
}

static uint32_t entry_bytes(const struct walker *walker)
{
    return in_whole_units(sizeof(struct cached_stack) +
                          count_groups(walker) * sizeof(struct stack_group));
}

bool stack_cache_is_full(const struct stack_cache *cache, const struct walker *walker)
{
    return cache->count == RING_STACK_IDS ||
           entry_bytes(walker) > cache->capacity_bytes - cache->used_bytes;
}

/* Returns false if the word is not within reach above `sp`. */
static bool put_word(struct cached_stack *stack, size_t at, uintptr_t address, uintptr_t word)
{
    struct stack_group *group = &stack->groups[at / STACK_GROUP_WORDS];
    group->offsets[at % STACK_GROUP_WORDS] = (uint32_t)(address - stack->sp);
    group->words[at % STACK_GROUP_WORDS] = word;
    return address - stack->sp <= INT32_MAX;
}

static bool put_return(struct cached_stack *stack, size_t at, struct return_word word)
{
    return put_word(stack, at, (uintptr_t)word.place, word.value);
}

static bool fill(struct cached_stack *stack, const struct walker *walker,
                 const struct caller *caller)
{
    uint32_t outer = walker->depth - 1;
    uintptr_t fp = walker->needed_fp[outer];
    *stack = (struct cached_stack){.ip = caller->ip,
                                   .sp = caller->sp,
                                   .fp = fp,
                                   .fp_mask = fp != 0 ? UINTPTR_MAX : 0,
                                   .depth = (uint16_t)walker->depth,
                                   .group_count = (uint16_t)count_groups(walker)};
    bool within_reach = true;
    size_t at = 0;
    for (; at < outer; at++)
        within_reach &= put_return(stack, at, walker_return_word(walker, outer - at));
    for (const struct saved_word *check = walker->checks; at < outer + walker->check_count; check++)
        within_reach &= put_word(stack, at++, (uintptr_t)check->slot, check->value);
    for (; at % STACK_GROUP_WORDS != 0; at++)
        put_return(stack, at, walker_return_word(walker, outer));
    return within_reach;
}

/* Hashes enough of a new entry to tell it from the caller's others. Those that were hashed less are
 * lost, and get new entries in time. Returns its place in `by_hash`, which is free unless the stack
 * has an entry already or the hash fails to tell it from one. */
static uint16_t *place_by_hash(struct stack_cache *cache, struct cached_stack *stack,
                               const struct caller *caller)
{
    for (;;) {
        stack->hash = cached_stack_hash_now(stack, caller);
        uint16_t *place = stack_cache_by_hash(cache, caller, stack->hash);
        const struct cached_stack *other = stack_cache_at(cache, *place);
        if (*place == 0 || stack->hashed_groups >= stack->group_count ||
            cached_stack_is_current(other, caller))
            return place;
        uint16_t same = stack->hashed_groups;
        while (same < other->group_count &&
               stack_group_is_current(&other->groups[same], caller->sp))
            same++;
        stack->hashed_groups = same + 1;
    }
}

const struct cached_stack *stack_cache_add(struct stack_cache *cache, const struct walker *walker,
                                           const struct caller *caller)
{
    INVARIANT(cache->generation == walker->generation && !stack_cache_is_full(cache, walker));
    uint16_t place = (uint16_t)(cache->used_bytes / STACK_CACHE_UNIT_BYTES);
    struct cached_stack *stack = stack_cache_at(cache, place);
    cache->misses++;
    if (walker->reusable < 2 || !rules_are_lasting(walker->ip, walker->depth) ||
        !fill(stack, walker, caller))
        return NULL;
    uint16_t *latest = stack_cache_by_caller(cache, caller);
    uint16_t groups = *latest != 0 ? stack_cache_at(cache, *latest)->hashed_groups : 0;
    stack->hashed_groups = groups > 0 ? groups : 1;
    uint16_t *hashed = place_by_hash(cache, stack, caller);
    if (*hashed != 0 && cached_stack_is_current(stack_cache_at(cache, *hashed), caller)) {
        *latest = *hashed;
        stack_cache_at(cache, *latest)->hashed_groups = stack->hashed_groups;
        return NULL;
    }
    if (*latest == 0)
        stack->hashed_groups = 0;
    stack->id = cache->count++;
    cache->used_bytes += entry_bytes(walker);
    *latest = *hashed = place;
    return stack;
}

void cached_stack_frames(const struct cached_stack *stack, uintptr_t *ips)
{
    for (size_t i = 0; i + 1 < stack->depth; i++)
        ips[stack->depth - 2 - i] =
            cpu_unsigned(stack->groups[i / STACK_GROUP_WORDS].words[i % STACK_GROUP_WORDS]);
    ips[stack->depth - 1] = stack->ip;
}
