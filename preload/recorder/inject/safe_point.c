#include "preload/recorder/inject/safe_point.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "preload/recorder/binaries/linked_allocator.h"
#include "preload/recorder/inject/handlers.h"
#include "preload/recorder/stop/stop.h"

enum {
    STACK_ROOM_BYTES = 48 << 10,
    MAX_LOADER_DATA_BYTES = 64 << 10,
    FIRST_RUN_US = 10,
    SETTLE_US = 2000,
    FIRST_PAUSE_US = 250,
    LONGEST_PAUSE_US = 20000,
    PATIENCE_US = 5000000,
};

static bool is_unsafe(const struct tracee *tracee, const cpu_registers *registers)
{
    const struct attach_state *state = &tracee->state;
    uint64_t ip = CPU_IP(registers);
    bool unsafe = module_holds(&tracee->loader, ip) || module_holds(&tracee->shim, ip) ||
                  tracee_is_in_patch(tracee, ip);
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

/* Of a function that has made no frame. */
static uint64_t leaf_caller(const struct tracee *tracee, const cpu_registers *registers)
{
    uint64_t caller = CPU_LINK(registers);
    if (!CPU_HAS_LINK_REGISTER)
        tracee_read(tracee, CPU_SP(registers), &caller, sizeof caller);
    return caller;
}

/* A thread that makes system calls in a loop is nearly always found at the end of one. The mapping
 * calls have no frame. */
static bool has_made_own_call(const struct tracee *tracee, const cpu_registers *registers)
{
    uint64_t caller;
    switch ((int64_t)CPU_SYSTEM_CALL(registers)) {
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_mremap:
        caller = leaf_caller(tracee, registers);
        return tracee_module_at(tracee, caller) != NULL && !tracee_is_in_allocator(tracee, caller);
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
    uint64_t caller = leaf_caller(tracee, registers);
    if (program == NULL || !module_holds(program, CPU_IP(registers)) ||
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
    if (!cpu_registers_get(id, &registers) || is_unsafe(tracee, &registers))
        return PLACE_UNSAFE;
    enum handler_state handler = handler_state_of(tracee, id, &registers);
    if (handler != HANDLER_HARMLESS)
        return handler == HANDLER_OVER_PATCH ? PLACE_UNSAFE : PLACE_BUSY;
    if (cpu_is_waiting(&registers))
        return place_in_wait(tracee, &registers);
    return !tracee_is_in_allocator(tracee, CPU_IP(&registers)) ||
                   has_made_own_call(tracee, &registers) ||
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
        if (has_stack_room(tracee, thread) && place_of(tracee, thread->id) <= worst &&
            !cpu_is_in_special_mode(thread->id))
            return thread->id;
    }
    return 0;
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
        if (!stop_run_briefly(unsettled, run_us) || count_threads(tracee) != count)
            return PLACE_UNSAFE;
    }
}

/* Their places in the loader's data differ between releases, but they are its only recursive
 * mutexes. */
static bool is_loader_locked(const struct tracee *tracee)
{
    Elf64_Sym symbol;
    if (!tracee_find(tracee, &tracee->loader, "_rtld_global", &symbol))
        return false;
    size_t size = MIN(symbol.st_size, MAX_LOADER_DATA_BYTES);
    g_autofree uint8_t *data = g_malloc0(size);
    tracee_read(tracee, tracee->loader.bias + symbol.st_value, data, size);
    for (size_t at = 0; at + sizeof(pthread_mutex_t) <= size; at += sizeof(uint64_t)) {
        const struct __pthread_mutex_s *mutex = (const void *)(data + at);
        if (mutex->__kind == PTHREAD_MUTEX_RECURSIVE && mutex->__lock > 0 &&
            mutex->__lock <= CONTENDED && mutex->__owner != 0 && mutex->__nusers == 1 &&
            mutex->__list.__prev == NULL && mutex->__list.__next == NULL)
            return true;
    }
    return false;
}

/* Such a thread may wait in its handler for the borrowed one, as under a collector that stops the
 * world with signals. */
static bool is_allocator_interrupted(const struct tracee *tracee, const GArray *threads)
{
    for (size_t i = 0; i < threads->len; i++) {
        pid_t id = g_array_index(threads, struct thread_registers, i).id;
        cpu_registers registers;
        if (cpu_registers_get(id, &registers) &&
            handler_state_of(tracee, id, &registers) >= HANDLER_OVER_ALLOCATOR)
            return true;
    }
    return false;
}

struct search {
    struct tracee *tracee;
    enum call_kind kind;
    safe_work *work;
    void *context;
    struct search_outcome outcome;
};

static const char *obstacle_to(const struct search *search, const GArray *threads, pid_t id)
{
    if (id == 0)
        return "each stayed in the allocator or libc, a lock or a signal handler, or on a small "
               "stack";
    if (search->kind == CALL_LOADER && is_loader_locked(search->tracee))
        return "one of them kept the loader's lock, as in a library's constructor";
    return is_allocator_interrupted(search->tracee, threads)
               ? "one of them stayed in a signal handler that has interrupted libc"
               : NULL;
}

/* It may take thousands of looks, and one within this stop costs far less than a new stop. */
static bool work_if_safe(GArray *threads, void *context, GError **error)
{
    struct search *search = context;
    const struct tracee *tracee = search->tracee;
    if (!tracee_refresh(search->tracee, error))
        return false;
    pid_t id = safe_thread(tracee, threads, PLACE_CLEAR);
    if (id == 0 && settle_threads(tracee, threads, PLACE_CLEAR, SETTLE_US) != PLACE_UNSAFE)
        id = safe_thread(tracee, threads, PLACE_CLEAR);
    search->outcome.obstacle = obstacle_to(search, threads, id);
    bool fine = search->outcome.obstacle != NULL || search->work(id, search->context, error);
    search->outcome.stopped_ns += stop_length_ns();
    return fine;
}

/* The pauses grow, so that a process that has no safe point is not kept from its work. */
bool at_safe_point(struct tracee *tracee, enum call_kind kind, safe_work *work, void *context,
                   struct search_outcome *outcome, GError **error)
{
    struct search search = {tracee, kind, work, context, {NULL, 0}};
    int64_t deadline_us = g_get_monotonic_time() + PATIENCE_US;
    for (gulong pause_us = FIRST_PAUSE_US;;
         pause_us = MIN(pause_us + FIRST_PAUSE_US, LONGEST_PAUSE_US)) {
        if (!while_stopped(tracee->pid, work_if_safe, &search, error))
            return false;
        if (search.outcome.obstacle == NULL || g_get_monotonic_time() > deadline_us)
            break;
        g_usleep(pause_us);
    }
    *outcome = search.outcome;
    return true;
}
