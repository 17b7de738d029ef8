/* Unwind rules, and the process-wide cache of them, keyed by return address.
 *
 * Lookups take no lock: an entry is one word that holds both key and rule. Changes are made by one
 * thread at a time, with signals blocked: the callers of rule_learn and rules_forget see to that.
 */
#ifndef PRELOAD_SHIM_UNWIND_RULES_H
#define PRELOAD_SHIM_UNWIND_RULES_H

#include <stdatomic.h>

#include "preload/shim/elf/loaded.h"
#include "preload/wire/arch/cpu.h"
#include "preload/wire/compiler.h"

enum { WORD = sizeof(uintptr_t) };

/* Where a register of the caller is, in terms of this frame's registers. */
struct location {
    int32_t offset;
    uint8_t base;  /* an unwind_register */
    uint8_t loads; /* 0: base + offset is the value; 1: it is the value's address */
    bool from_cfa; /* the base is the caller's stack pointer instead */
    bool unknown;
};

struct full_rule {
    struct location registers[UNWIND_REGISTERS];
    bool is_signal_frame;   /* the next address is not a return address */
    bool may_switch_stacks; /* the caller's frame may be on another stack */
    bool is_hidden;         /* the frame is the tracer's own */
    bool guesses_sp;        /* only the caller's frame pointer is sure */
};

/* Nearly every frame fits in 32 bits: the caller's stack pointer (the CFA) is sp or fp plus an
 * offset, the return address is below it, and fp and UNWIND_BASE are unchanged or saved below that.
 * A call that pushes the return address leaves it just below the CFA. With a link register it may
 * be anywhere in the frame, and has fp right below it. */
typedef uint32_t packed_rule;

enum rule_kind { RULE_FROM_SP, RULE_FROM_FP, RULE_OUTERMOST, RULE_FULL };

/* The fields above the kind count words. */
enum {
    RULE_KIND_MASK = 3,
    RULE_RETURN_SHIFT = 2, /* between the return address and the CFA */
    RULE_FP_SHIFT = RULE_RETURN_SHIFT + (CPU_HAS_LINK_REGISTER ? 14 : 0), /* below that address */
    RULE_BASE_SHIFT = RULE_FP_SHIFT + (CPU_HAS_LINK_REGISTER ? 1 : 6), /* likewise; 0: unchanged */
    /* Of the CFA; for RULE_FULL, the index of its full_rule. */
    RULE_OFFSET_SHIFT = RULE_BASE_SHIFT + (CPU_HAS_LINK_REGISTER ? 0 : 6),
    /* A RULE_FULL frame that only realigns the stack, as every 32-bit main does, keeps the CFA this
       many words below fp, and the caller's fp at fp. 0 for other frames. */
    RULE_SAVED_CFA_SHIFT = 2,
    RULE_SAVED_CFA_MASK = 63,

    RULE_UNKNOWN = RULE_FULL, /* full rule 0, which leads nowhere */
    /* For code without tables. With a link register it is full rule 1. */
    RULE_FRAME_POINTER = CPU_HAS_LINK_REGISTER
                             ? RULE_FULL | 1 << RULE_OFFSET_SHIFT
                             : RULE_FROM_FP | 1 << RULE_FP_SHIFT | 2 << RULE_OFFSET_SHIFT,

    RULE_INDEX_BITS = 15,
    RULE_FIXED_WAYS = 3,
};

ALWAYS_INLINE unsigned rule_field(packed_rule rule, unsigned shift, unsigned next_shift)
{
    return (rule & ((1U << next_shift) - 1)) >> shift;
}

/* These three are for a rule that is not full. */
ALWAYS_INLINE uintptr_t rule_gap_bytes(packed_rule rule)
{
    return (uintptr_t)rule_field(rule, RULE_RETURN_SHIFT, RULE_FP_SHIFT) * WORD;
}

ALWAYS_INLINE unsigned rule_fp_slot(packed_rule rule)
{
    return rule_field(rule, RULE_FP_SHIFT, RULE_BASE_SHIFT);
}

ALWAYS_INLINE unsigned rule_base_slot(packed_rule rule)
{
    return rule_field(rule, RULE_BASE_SHIFT, RULE_OFFSET_SHIFT);
}

ALWAYS_INLINE unsigned rule_saved_cfa_slot(packed_rule rule)
{
    return rule >> RULE_SAVED_CFA_SHIFT & RULE_SAVED_CFA_MASK;
}

/* The address of the return address, for either kind. */
ALWAYS_INLINE const uintptr_t *rule_return_place(packed_rule rule, uintptr_t cfa)
{
    return (const uintptr_t *)(cfa -
                               ((rule & RULE_KIND_MASK) != RULE_FULL ? rule_gap_bytes(rule) : 0)) -
           1;
}

/* It rounds up, since an interrupted instruction is given as its address plus 1. */
ALWAYS_INLINE uintptr_t rule_key(uintptr_t ip)
{
    return (ip + (1U << CPU_INSTRUCTION_SHIFT) - 1) >> CPU_INSTRUCTION_SHIFT;
}

/* Each way is a table of its own, so the first is dense and the last are rarely touched.
 * Further ways are mapped only when a program needs them. */
extern _Atomic uint64_t rule_cache[RULE_FIXED_WAYS][1 << RULE_INDEX_BITS];

/* Incremented when rules are forgotten, which makes remembered stacks stale. */
extern _Atomic uint32_t rule_generation;

/* Called for an address in a module that is not in the cache; it locks, and calls rule_learn. Set
 * once, before the first lookup. */
extern packed_rule (*rule_miss_handler)(uintptr_t ip, const struct loaded_module *module);

/* Gives zeroed memory that lasts, or NULL. Set once, likewise. */
extern void *(*rule_memory_source)(size_t size);

packed_rule rule_learn(uintptr_t ip, const struct loaded_module *module, bool cacheable);

/* Looks in the other ways, and has the rule learned if it is in none. */
packed_rule rule_find_slowly(uintptr_t ip);

ALWAYS_INLINE packed_rule rule_find(uintptr_t ip)
{
    uintptr_t key = rule_key(ip);
    uint64_t entry =
        atomic_load_explicit(&rule_cache[0][key % (1 << RULE_INDEX_BITS)], memory_order_acquire);
    if (LIKELY(entry >> 32 == key >> RULE_INDEX_BITS))
        return (packed_rule)entry;
    return rule_find_slowly(ip);
}

/* Whether rule_generation is sure to change before other code takes any of these addresses, which
 * the thread has looked up. That is not so for generated code. */
bool rules_are_lasting(const uintptr_t *ips, size_t count);

const struct full_rule *rule_at(unsigned index);

/* NULL unless it is of kind RULE_FULL. */
static inline const struct full_rule *rule_in_full(packed_rule rule)
{
    return (rule & RULE_KIND_MASK) == RULE_FULL ? rule_at(rule >> RULE_OFFSET_SHIFT) : NULL;
}

/* Forgets the rules for an unloaded module. */
void rules_forget(uintptr_t start, uintptr_t end);

#endif
