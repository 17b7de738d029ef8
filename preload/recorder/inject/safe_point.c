#include "preload/recorder/inject/safe_point.h"

#include <linux/futex.h>
#include <sys/ptrace.h>

#include "preload/recorder/binaries/linked_allocator.h"
#include "preload/recorder/inject/call.h"
#include "preload/recorder/stop/registers.h"

enum {
    STACK_ROOM_BYTES = 48 << 10,
    HANDLER_WORDS = 4096, /* of a stack, searched for a signal's frame */
    CONTENDED = 2,        /* the value of one of glibc's locks that a thread waits for */
    FIRST_RUN_US = 10,
    STOP_PATIENCE_US = 2000000,
};

static bool is_in_allocator(const struct tracee *tracee, uint64_t address)
{
    const struct tracee_module *module = tracee_module_at(tracee, address);
    return module != NULL && module->allocates;
}

/* PLACE_CLEAR outside a signal's handler. An old frame may show through a buffer, but its mask is
 * then the one in force. */
static enum thread_place place_in_handler(const struct tracee *tracee, pid_t id, uint64_t stack)
{
    enum { IP = CPU_FRAME_IP_OFFSET / sizeof(uint64_t) };
    enum { MASK = offsetof(struct cpu_signal_frame, blocked) / sizeof(uint64_t) };
    uint64_t words[HANDLER_WORDS], blocked = 0;
    ptrace(PTRACE_GETSIGMASK, id, sizeof blocked, &blocked);
    const struct region *region = map_find(tracee->map, stack);
    size_t count = region != NULL ? MIN(HANDLER_WORDS, (region->end - stack) / sizeof *words) : 0;
    if (blocked == 0 || !tracee_read(tracee, stack, words, count * sizeof *words))
        return PLACE_CLEAR;
    enum thread_place place = PLACE_CLEAR;
    for (size_t i = 0; i + MASK < count; i++)
        if (words[i] == tracee->signal_return && words[i + MASK] != blocked &&
            (words[i + MASK] & ~blocked) == 0)
            place = MAX(place, is_in_patch(tracee, words[i + IP]) ? PLACE_UNSAFE : PLACE_BUSY);
    return place;
}

bool is_in_patch(const struct tracee *tracee, uint64_t ip)
{
    const struct attach_state *state = &tracee->state;
    for (const struct code_patch *at = state->code; at < state->code + state->code_count; at++)
        if (ip > at->address && ip < at->address + at->size)
            return true;
    return false;
}

static bool is_unsafe(const struct tracee *tracee, const cpu_registers *registers)
{
    const struct attach_state *state = &tracee->state;
    uint64_t ip = CPU_IP(registers);
    bool unsafe = module_holds(&tracee->loader, ip) || module_holds(&tracee->shim, ip) ||
                  is_in_patch(tracee, ip);
    for (size_t i = 0; i < G_N_ELEMENTS(state->busy_offsets) && state->version != 0; i++) {
        uint8_t busy = 0;
        tracee_read(tracee, CPU_THREAD_POINTER(registers) + state->busy_offsets[i], &busy, 1);
        unsafe |= busy != 0;
    }
    return unsafe;
}

/* A lock that has been released is as good as taken. */
static enum thread_place place_in_wait(const struct tracee *tracee, const cpu_registers *registers)
{
    const uint64_t arguments[] = CPU_SYSTEM_ARGUMENTS(registers);
    uint32_t value = 0;
    if (CPU_SYSTEM_CALL(registers) != SYS_futex || (arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAIT ||
        (uint32_t)arguments[2] != CONTENDED)
        return PLACE_CLEAR;
    tracee_read(tracee, arguments[0], &value, sizeof value);
    return value == CONTENDED ? PLACE_LOCK_WAIT : PLACE_BUSY;
}

/* A thread that makes system calls in a loop is nearly always found at the end of one. The mapping
 * calls have no frame, so their caller is on top of the stack. */
static bool has_made_own_call(const struct tracee *tracee, const cpu_registers *registers)
{
    uint64_t caller = 0;
    switch ((int64_t)CPU_SYSTEM_CALL(registers)) {
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_mremap:
        tracee_read(tracee, CPU_SP(registers), &caller, sizeof caller);
        return tracee_module_at(tracee, caller) != NULL && !is_in_allocator(tracee, caller);
    case -1:
    case SYS_brk:
    case SYS_futex:
    case SYS_clone:
    case SYS_clone3:
    case SYS_rt_sigprocmask:
    case SYS_getrandom:
    case SYS_sched_getaffinity:
    case SYS_openat:
    case SYS_close:
        return false;
    default: /* but allocators other than glibc's also spin and sleep */
        return tracee->state.walkable != 0;
    }
}

/* All the code of an executable that has malloc counts as the allocator's. A thread that never
 * waits may still be found as that code calls an entry point, when it can hold none of its locks.
 */
static bool is_entering_allocator(const struct tracee *tracee, const cpu_registers *registers)
{
    const struct tracee_module *program = tracee_module_at(tracee, tracee->entry_point);
    uint64_t caller = 0;
    if (program == NULL || !module_holds(program, CPU_IP(registers)) ||
        !tracee_read(tracee, CPU_SP(registers), &caller, sizeof caller) ||
        !module_holds(program, caller))
        return false;
    const struct linked_plan *plan = linked_allocator_plan(&tracee->proc);
    for (size_t i = 0; i < plan->entry_count; i++)
        if (CPU_IP(registers) == program->bias + plan->entries[i].address)
            return !linked_plan_covers(plan, caller - program->bias);
    return false;
}

static enum thread_place place_of(const struct tracee *tracee, pid_t id)
{
    cpu_registers registers;
    if (!thread_registers_get(id, &registers) || is_unsafe(tracee, &registers))
        return PLACE_UNSAFE;
    enum thread_place handler = place_in_handler(tracee, id, CPU_SP(&registers));
    if (handler != PLACE_CLEAR)
        return handler;
    if (thread_is_waiting(&registers))
        return place_in_wait(tracee, &registers);
    return !is_in_allocator(tracee, CPU_IP(&registers)) || has_made_own_call(tracee, &registers) ||
                   is_entering_allocator(tracee, &registers)
               ? PLACE_CLEAR
               : PLACE_BUSY;
}

/* A coroutine's stack, or a signal handler's, may be tiny. glibc puts a thread's descriptor at the
 * top of its stack. */
static bool has_stack_room(const struct tracee *tracee, const struct thread_registers *thread)
{
    uint64_t sp = thread->stack_pointer, own = thread->thread_pointer;
    const struct region *stack = map_find(tracee->map, sp);
    if (stack == NULL)
        return false;
    if (strcmp(stack->path, "[stack]") == 0)
        return stack->end - sp + STACK_ROOM_BYTES < proc_limits(&tracee->proc).stack_bytes;
    return own > sp && own < stack->end && sp - stack->start > STACK_ROOM_BYTES;
}

pid_t safe_thread(const struct tracee *tracee, const GArray *threads, enum thread_place worst)
{
    for (size_t i = 0; i < threads->len; i++) {
        const struct thread_registers *thread = &g_array_index(threads, struct thread_registers, i);
        if (has_stack_room(tracee, thread) && place_of(tracee, thread->id) <= worst)
            return thread->id;
    }
    return 0;
}

/* Returns false if one of them does not stop again. */
static bool run_for_an_instant(const GPtrArray *threads, gulong run_us)
{
    struct thread_registers **each = (struct thread_registers **)threads->pdata;
    for (size_t i = 0; i < threads->len; i++)
        ptrace(PTRACE_CONT, each[i]->id, 0L, 0L);
    g_usleep(run_us);
    for (size_t i = 0; i < threads->len; i++)
        ptrace(PTRACE_INTERRUPT, each[i]->id, 0L, 0L);
    bool stopped = true;
    int64_t deadline_us = g_get_monotonic_time() + STOP_PATIENCE_US;
    for (size_t i = 0; i < threads->len; i++)
        stopped &= thread_await(each[i]->id, PTRACE_CONT, deadline_us) &&
                   registers_of_stopped(each[i]->id, each[i]);
    return stopped;
}

static uint64_t count_threads(const struct tracee *tracee)
{
    return read_number_at(tracee->proc.folder, "status", "\nThreads:");
}

/* A round's runs get longer, since on a busy machine a thread may not get a CPU in a short one. */
enum thread_place settle_threads(const struct tracee *tracee, GArray *threads,
                                 enum thread_place wanted, int64_t patience_us)
{
    int64_t deadline_us = g_get_monotonic_time() + patience_us;
    uint64_t count = count_threads(tracee);
    for (gulong run_us = FIRST_RUN_US;; run_us += FIRST_RUN_US) {
        g_autoptr(GPtrArray) unsettled = g_ptr_array_new();
        enum thread_place worst = PLACE_CLEAR;
        for (size_t i = 0; i < threads->len; i++) {
            struct thread_registers *thread = &g_array_index(threads, struct thread_registers, i);
            enum thread_place place = place_of(tracee, thread->id);
            worst = MAX(worst, place);
            if (place > wanted)
                g_ptr_array_add(unsettled, thread);
        }
        if (unsettled->len == 0 || g_get_monotonic_time() > deadline_us)
            return worst;
        if (!run_for_an_instant(unsettled, run_us) || count_threads(tracee) != count)
            return PLACE_UNSAFE;
    }
}
