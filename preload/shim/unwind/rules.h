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
};

/* Nearly every frame fits in 32 bits: the caller's stack pointer (the CFA) is sp or fp plus an
 * offset, the return address is just below it, and fp and UNWIND_BASE are unchanged or saved below
 * that. */
typedef uint32_t packed_rule;

enum rule_kind { RULE_FROM_SP, RULE_FROM_FP, RULE_OUTERMOST, RULE_FULL };

enum {
    RULE_KIND_MASK = 3,
    RULE_FP_SHIFT = 2, /* words below the CFA; 0 if unchanged */
    /* A RULE_FULL frame that only realigns the stack, as every 32-bit main does, keeps the CFA this
       many words below fp, and the caller's fp at fp. 0 for other frames. */
    RULE_SAVED_CFA_SHIFT = 2,
    RULE_BASE_SHIFT = 8,
    RULE_SLOT_MASK = 63,
    RULE_OFFSET_SHIFT = 14, /* in words; for RULE_FULL, the index of its full_rule */
    RULE_FRAME_POINTER = RULE_FROM_FP | 2 << RULE_FP_SHIFT | 2 << RULE_OFFSET_SHIFT,
    RULE_UNKNOWN = RULE_FULL, /* full rule 0, which leads nowhere */

    RULE_INDEX_BITS = 15,
    RULE_FIXED_WAYS = 3,
};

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
    uint64_t entry =
        atomic_load_explicit(&rule_cache[0][ip % (1 << RULE_INDEX_BITS)], memory_order_acquire);
    if (LIKELY(entry >> 32 == ip >> RULE_INDEX_BITS))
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
