#include "preload/shim/unwind/rules.h"

#include "preload/shim/unwind/learn.h"

enum { INDEXES = 1 << RULE_INDEX_BITS, MAX_WAYS = 8, SHEET_RULES = 1024, MAX_SHEETS = 32 };

_Atomic uint64_t rule_cache[RULE_FIXED_WAYS][INDEXES];
_Atomic uint32_t rule_generation;
packed_rule (*rule_miss_handler)(uintptr_t, const struct loaded_module *);
void *(*rule_memory_source)(size_t);

static _Atomic uint64_t *_Atomic ways[MAX_WAYS] = {rule_cache[0], rule_cache[1], rule_cache[2]};
static unsigned ways_used, next_victim;
static atomic_bool gave_uncached_rule;

/* Full rules never move, so that they can be read without a lock. */
static struct full_rule first_sheet[SHEET_RULES], *sheets[MAX_SHEETS] = {first_sheet};
static unsigned full_rule_count = 2;

/* The two words that fp points to need not end their frame unless the call pushed one of them. */
static const struct full_rule frame_pointer_rule = {
    .registers = {[UNWIND_IP] = {.offset = -WORD, .loads = 1, .from_cfa = true},
                  [UNWIND_SP] = {.offset = 2 * WORD, .base = UNWIND_FP},
                  [UNWIND_FP] = {.offset = -2 * WORD, .loads = 1, .from_cfa = true},
                  [UNWIND_BASE] = {.base = UNWIND_BASE}},
    .guesses_sp = CPU_HAS_LINK_REGISTER};

const struct full_rule *rule_at(unsigned index)
{
    return index == 1 ? &frame_pointer_rule : &sheets[index / SHEET_RULES][index % SHEET_RULES];
}

static struct location below_cfa(uintptr_t bytes)
{
    return (struct location){.offset = -(int32_t)bytes, .loads = 1, .from_cfa = true};
}

static struct location saved_at(packed_rule rule, unsigned slot, enum unwind_register which)
{
    return slot != 0 ? below_cfa(rule_gap_bytes(rule) + (1 + slot) * WORD)
                     : (struct location){.base = which};
}

static struct full_rule unpack(packed_rule rule)
{
    enum rule_kind kind = rule & RULE_KIND_MASK;
    return (struct full_rule){
        .registers = {
            [UNWIND_IP] = below_cfa(rule_gap_bytes(rule) + WORD),
            [UNWIND_SP] = {.offset = (int32_t)((rule >> RULE_OFFSET_SHIFT) * WORD),
                           .base = kind == RULE_FROM_FP ? UNWIND_FP : UNWIND_SP},
            [UNWIND_FP] = saved_at(rule, rule_fp_slot(rule), UNWIND_FP),
            [UNWIND_BASE] = saved_at(rule, rule_base_slot(rule), UNWIND_BASE),
        }};
}

static bool same_rule(const struct full_rule *a, const struct full_rule *b)
{
    return memcmp(a->registers, b->registers, sizeof a->registers) == 0 &&
           a->is_signal_frame == b->is_signal_frame && a->is_hidden == b->is_hidden &&
           a->may_switch_stacks == b->may_switch_stacks && a->guesses_sp == b->guesses_sp;
}

/* How many words it is saved below `top`, which is another offset from the same base; as a field.
 */
static uint32_t slot_of(const struct location *location, int32_t top, unsigned shift,
                        unsigned next_shift)
{
    uint32_t words = location->loads ? ((uint32_t)top - (uint32_t)location->offset) / WORD : 0;
    return rule_field(words << shift, shift, next_shift) << shift;
}

static uint32_t saved_cfa_slot(const struct full_rule *rule)
{
    uint32_t slot = (uint32_t)-rule->registers[UNWIND_SP].offset / WORD & RULE_SAVED_CFA_MASK;
    struct full_rule realigning = {
        .registers = {
            [UNWIND_IP] = below_cfa(WORD),
            [UNWIND_SP] = {.offset = -(int32_t)(slot * WORD), .base = UNWIND_FP, .loads = 1},
            [UNWIND_FP] = {.base = UNWIND_FP, .loads = 1},
            [UNWIND_BASE] = rule->registers[UNWIND_BASE],
        }};
    return same_rule(&realigning, rule) ? slot : 0;
}

/* Returns its index, or 0 if there is no room. */
static unsigned intern(const struct full_rule *rule)
{
    for (unsigned index = 1; index < full_rule_count; index++)
        if (same_rule(rule_at(index), rule))
            return index;
    unsigned sheet = full_rule_count / SHEET_RULES;
    if (sheet < MAX_SHEETS && sheets[sheet] == NULL)
        sheets[sheet] = rule_memory_source(sizeof first_sheet);
    if (sheet == MAX_SHEETS || sheets[sheet] == NULL)
        return 0;
    sheets[sheet][full_rule_count % SHEET_RULES] = *rule;
    return full_rule_count++;
}

/* Packs it as if it were simple, and keeps that if it unpacks to the same rule. */
static packed_rule pack(const struct full_rule *rule)
{
    const struct location *cfa = &rule->registers[UNWIND_SP], *ip = &rule->registers[UNWIND_IP];
    packed_rule simple =
        (cfa->base == UNWIND_FP ? RULE_FROM_FP : RULE_FROM_SP) |
        slot_of(ip, -WORD, RULE_RETURN_SHIFT, RULE_FP_SHIFT) |
        slot_of(&rule->registers[UNWIND_FP], ip->offset, RULE_FP_SHIFT, RULE_BASE_SHIFT) |
        slot_of(&rule->registers[UNWIND_BASE], ip->offset, RULE_BASE_SHIFT, RULE_OFFSET_SHIFT) |
        (uint32_t)cfa->offset / WORD << RULE_OFFSET_SHIFT;
    struct full_rule unpacked = unpack(simple);
    if (same_rule(&unpacked, rule))
        return simple;

    unsigned index = intern(rule);
    if (index == 0)
        return RULE_UNKNOWN;
    return RULE_FULL | saved_cfa_slot(rule) << RULE_SAVED_CFA_SHIFT | index << RULE_OFFSET_SHIFT;
}

/* Go has frame pointers and no tables, and runs C code on another stack than the goroutine's. */
static bool is_go(const struct loaded_module *module)
{
    return dynamic_find_in(module->map, "_cgo_topofstack").module != NULL;
}

static packed_rule learn(uintptr_t ip, const struct loaded_module *module)
{
    struct full_rule rule;
    switch (learn_rule(ip, module, &rule)) {
    case LEARNED:
        rule.is_hidden = module->map == shim_module;
        return pack(&rule);
    case LEARNED_NOTHING:
        if (is_go(module)) {
            rule = frame_pointer_rule;
            rule.may_switch_stacks = true;
            return pack(&rule);
        }
        /* In libc that is the bottom of a makecontext stack, where fp belongs to another stack; in
         * the loader it is the process's entry point. */
        return module->map == libc_module || extent_contains(loader_extent, ip)
                   ? RULE_OUTERMOST
                   : RULE_FRAME_POINTER;
    case LEARNED_OUTERMOST:
        return RULE_OUTERMOST;
    default:
        return RULE_UNKNOWN;
    }
}

static void remember(uintptr_t key, packed_rule rule)
{
    unsigned way = 0;
    while (way < MAX_WAYS && ways[way] != NULL && ways[way][key % INDEXES] != 0)
        way++;
    if (way < MAX_WAYS && ways[way] == NULL)
        ways[way] = rule_memory_source(sizeof rule_cache[0]);
    if (way == MAX_WAYS || ways[way] == NULL)
        way = next_victim++ % ways_used;
    if (way >= ways_used)
        ways_used = way + 1;
    atomic_store_explicit(&ways[way][key % INDEXES],
                          (uint64_t)(key >> RULE_INDEX_BITS) << 32 | rule, memory_order_release);
}

static packed_rule uncached(packed_rule rule)
{
    if (!atomic_load_explicit(&gave_uncached_rule, memory_order_relaxed))
        atomic_store_explicit(&gave_uncached_rule, true, memory_order_relaxed);
    return rule;
}

packed_rule rule_learn(uintptr_t ip, const struct loaded_module *module, bool cacheable)
{
    packed_rule rule = learn(ip, module);
    if (!cacheable)
        return uncached(rule);
    remember(rule_key(ip), rule);
    return rule;
}

/* Returns 0 if no way has it. */
static uint64_t find_entry(uintptr_t ip)
{
    uintptr_t key = rule_key(ip);
    for (unsigned way = 0; way < MAX_WAYS && ways[way] != NULL; way++) {
        uint64_t entry = atomic_load_explicit(&ways[way][key % INDEXES], memory_order_acquire);
        if (entry == 0 || entry >> 32 == key >> RULE_INDEX_BITS)
            return entry;
    }
    return 0;
}

bool rules_are_lasting(const uintptr_t *ips, size_t count)
{
    if (!atomic_load_explicit(&gave_uncached_rule, memory_order_relaxed))
        return true;
    while (count > 0 && find_entry(ips[count - 1]) != 0)
        count--;
    return count == 0;
}

packed_rule rule_find_slowly(uintptr_t ip)
{
    uint64_t entry = find_entry(ip);
    if (entry != 0)
        return (packed_rule)entry;
    /* Generated code is not cached: a module may be loaded at its address later. */
    struct loaded_module module = loaded_module_at(ip - 1);
    if (module.map == NULL)
        return uncached(RULE_FRAME_POINTER);
    return rule_miss_handler(ip, &module);
}

void rules_forget(uintptr_t start, uintptr_t end)
{
    for (unsigned way = 0; way < ways_used; way++) {
        for (uintptr_t index = 0; index < INDEXES; index++) {
            uint64_t entry = atomic_load_explicit(&ways[way][index], memory_order_relaxed);
            uintptr_t ip = ((uintptr_t)(entry >> 32) << RULE_INDEX_BITS | index)
                           << CPU_INSTRUCTION_SHIFT;
            if (entry != 0 && ip > start && ip <= end)
                atomic_store_explicit(&ways[way][index], 0, memory_order_relaxed);
        }
    }
    atomic_fetch_add(&rule_generation, 1);
}
