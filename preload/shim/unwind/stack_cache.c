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
        within_reach &= put_word(stack, at, walker->sp[at] - WORD, walker->ip[at]);
    for (const struct saved_word *check = walker->checks; at < outer + walker->check_count; check++)
        within_reach &= put_word(stack, at++, (uintptr_t)check->slot, check->value);
    for (; at % STACK_GROUP_WORDS != 0; at++)
        put_word(stack, at, walker->sp[outer - 1] - WORD, walker->ip[outer - 1]);
    return within_reach;
}

/* Other code, such as generated code, may be replaced without a new generation of rules. */
static bool has_only_lasting_code(const struct walker *walker)
{
    for (size_t i = walker->depth; i-- > 0;)
        if (!rule_is_cached(walker->ip[i]))
            return false;
    return true;
}

const struct cached_stack *stack_cache_add(struct stack_cache *cache, const struct walker *walker,
                                           const struct caller *caller)
{
    INVARIANT(cache->generation == walker->generation && !stack_cache_is_full(cache, walker));
    uint16_t place = (uint16_t)(cache->used_bytes / STACK_CACHE_UNIT_BYTES);
    struct cached_stack *stack = stack_cache_at(cache, place);
    cache->misses++;
    if (walker->reusable < 2 || !fill(stack, walker, caller))
        return NULL;
    stack->hash = cached_stack_hash_now(stack, caller);
    uint16_t *latest = stack_cache_by_caller(cache, caller);
    uint16_t *hashed = stack_cache_by_hash(cache, caller, stack->hash);
    if (*hashed != 0 && cached_stack_is_current(stack_cache_at(cache, *hashed), caller)) {
        *latest = *hashed;
        stack_cache_at(cache, *latest)->has_rivals = true;
        return NULL;
    }
    if (!has_only_lasting_code(walker))
        return NULL;
    stack->has_rivals = *latest != 0;
    stack->id = cache->count++;
    cache->used_bytes += entry_bytes(walker);
    *latest = *hashed = place;
    return stack;
}

void cached_stack_frames(const struct cached_stack *stack, uintptr_t *ips)
{
    for (size_t i = 0; i + 1 < stack->depth; i++)
        ips[i] = stack->groups[i / STACK_GROUP_WORDS].words[i % STACK_GROUP_WORDS];
    ips[stack->depth - 1] = stack->ip;
}
