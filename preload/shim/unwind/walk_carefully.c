#include "preload/shim/unwind/bounds.h"
#include "preload/shim/unwind/walk.h"
#include "preload/wire/sys.h"

enum {
    LOWEST_CODE_ADDRESS = 1 << (RULE_INDEX_BITS + CPU_INSTRUCTION_SHIFT),
    MAX_FRAME_BYTES = 256 << 20,
    ENTRY_FRAME_BYTES = 64,
    COROUTINE_HEADER_BYTES = 512,
    MAX_STEPS = 2 * TRACE_MAX_STACK_DEPTH,
};

_Atomic uint64_t *walk_cut_count;

struct state {
    uintptr_t registers[UNWIND_REGISTERS]; /* 0 where unknown */
    uintptr_t probed_page;
    bool sp_is_guessed;
};

static uintptr_t load(struct state *state, uintptr_t address)
{
    if (address % sizeof address != 0)
        return 0;
    bool trusted = (address >= own_stack.low && address < own_stack.top) ||
                   page_floor(address) == state->probed_page;
    if (!trusted) {
        if (!page_is_readable(address))
            return 0;
        state->probed_page = page_floor(address);
    }
    return *(const uintptr_t *)address;
}

static uintptr_t evaluate(struct state *state, const struct location *location, uintptr_t cfa)
{
    uintptr_t base = location->from_cfa ? cfa : state->registers[location->base];
    if (location->unknown || base == 0)
        return 0;
    uintptr_t value = base + (uintptr_t)(intptr_t)location->offset;
    return location->loads ? load(state, value) : value;
}

static bool is_plausible(uintptr_t sp, uintptr_t cfa)
{
    return cfa > sp && cfa - sp <= MAX_FRAME_BYTES;
}

/* Moves to the caller's frame. Returns false if there is none that makes sense. */
static bool step(struct state *state, const struct full_rule *rule)
{
    uintptr_t sp = state->registers[UNWIND_SP];
    uintptr_t cfa = evaluate(state, &rule->registers[UNWIND_SP], 0);
    bool is_leaf = cfa == sp && !rule->registers[UNWIND_IP].loads; /* that a signal interrupted */
    if (!rule->is_signal_frame && !rule->may_switch_stacks && !is_leaf && !is_plausible(sp, cfa))
        return false;
    uintptr_t next[UNWIND_REGISTERS];
    for (unsigned i = 0; i < UNWIND_REGISTERS; i++)
        next[i] = i == UNWIND_SP ? cfa : evaluate(state, &rule->registers[i], cfa);
    next[UNWIND_IP] = cpu_unsigned(next[UNWIND_IP]);
    if (CPU_HAS_LINK_REGISTER && !rule->is_signal_frame)
        next[UNWIND_BASE] = 0;
    /* Go's outermost frames leave anything in the frame pointer. */
    if (rule->may_switch_stacks && !is_plausible(sp, cfa) &&
        loaded_module_at(next[UNWIND_IP]).map == NULL)
        next[UNWIND_IP] = 0;
    /* An interrupted instruction is passed on as if it were a call of one byte. */
    next[UNWIND_IP] += rule->is_signal_frame;
    memcpy(state->registers, next, sizeof next);
    state->sp_is_guessed = rule->guesses_sp;
    return true;
}

/* The same for a packed rule, without unpacking it. */
static bool step_packed(struct state *state, packed_rule rule)
{
    uintptr_t *registers = state->registers, sp = registers[UNWIND_SP];
    uintptr_t cfa =
        (rule & RULE_FROM_FP ? registers[UNWIND_FP] : sp) + (rule >> RULE_OFFSET_SHIFT) * WORD;
    unsigned fp_slot = rule_fp_slot(rule), base_slot = rule_base_slot(rule);
    /* The frame pointer then shows where the frame has saved its own. */
    if (CPU_HAS_LINK_REGISTER && state->sp_is_guessed && fp_slot != 0)
        cfa = registers[UNWIND_FP] + (fp_slot + 1) * WORD + rule_gap_bytes(rule);
    if (!is_plausible(sp, cfa))
        return false;
    const uintptr_t *place = rule_return_place(rule, cfa);
    if (base_slot != 0 || CPU_HAS_LINK_REGISTER)
        registers[UNWIND_BASE] = base_slot != 0 ? load(state, (uintptr_t)(place - base_slot)) : 0;
    if (fp_slot != 0)
        registers[UNWIND_FP] = load(state, (uintptr_t)(place - fp_slot));
    registers[UNWIND_IP] = cpu_unsigned(load(state, (uintptr_t)place));
    state->sp_is_guessed = false;
    registers[UNWIND_SP] = cfa;
    return true;
}

/* Hand-written code that starts a process or a coroutine often has no tables. Its frame is at the
 * top of the thread's stack, or of one that was mapped for the coroutine. */
static bool is_at_top(uintptr_t sp)
{
    if (sp >= own_stack.low && sp <= own_stack.top)
        return own_stack.top - sp <= ENTRY_FRAME_BYTES;
    return page_ceiling(sp) - sp <= COROUTINE_HEADER_BYTES;
}

static size_t find_frames(struct walker *walker, const struct caller *caller)
{
    struct state state = {
        .registers = {[UNWIND_IP] = caller->ip, [UNWIND_SP] = caller->sp, [UNWIND_FP] = caller->fp},
        .probed_page = page_floor(caller->sp - 1),
    };
    size_t count = 0;
    for (int steps = 0; steps < MAX_STEPS && count < TRACE_MAX_STACK_DEPTH; steps++) {
        packed_rule packed = rule_find(state.registers[UNWIND_IP]);
        walker->found[count++].registers.ip = state.registers[UNWIND_IP];
        const struct full_rule *full = rule_in_full(packed);
        count -= full != NULL && full->is_hidden;
        if (packed == RULE_OUTERMOST)
            break;
        uintptr_t sp = state.registers[UNWIND_SP];
        bool stepped = full != NULL ? step(&state, full) : step_packed(&state, packed);
        if (stepped && state.registers[UNWIND_IP] >= LOWEST_CODE_ADDRESS)
            continue;
        /* Coroutine libraries end their stacks with a return address of 0. */
        if (packed == RULE_FRAME_POINTER ? !is_at_top(sp)
                                         : !stepped || state.registers[UNWIND_IP] != 0)
            atomic_fetch_add_explicit(walk_cut_count, 1, memory_order_relaxed);
        break;
    }
    return count;
}

struct stack_change walk_carefully(struct walker *walker, const struct caller *caller)
{
    bounds_extend(caller->sp);
    size_t count = find_frames(walker, caller), kept = 0;
    if (walker->generation != atomic_load_explicit(&rule_generation, memory_order_acquire))
        walker_reset(walker);
    while (kept < count && kept < walker->depth &&
           walker->ip[kept] == walker->found[count - 1 - kept].registers.ip)
        kept++;
    for (size_t i = kept; i < count; i++)
        walker->ip[i] = walker->found[count - 1 - i].registers.ip;
    struct stack_change change = {walker->depth - (uint32_t)kept, (uint32_t)(count - kept)};
    walker->depth = (uint32_t)count;
    walker->reusable = walker->check_count = 0;
    return change;
}
