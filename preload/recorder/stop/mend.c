#include "preload/recorder/stop/mend.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "common/base/allocators.h"
#include "common/system/call_numbers.h"
#include "common/system/registers.h"
#include "preload/recorder/stop/sleep.h"
#include "preload/recorder/stop/thread.h"
#include "preload/recorder/stop/transfers.h"
#include "preload/wire/arch/narrow_calls.h"

/* Calls with a relative timeout that the kernel neither counts down nor remembers. */
static const struct timed_call {
    int number;
    unsigned timeout_at;
    bool in_milliseconds; /* else it points to a struct timespec */
} timed_calls[] = {
#ifdef SYS_epoll_wait
    {SYS_epoll_wait, 3, true},
#endif
    {SYS_epoll_pwait, 3, true}, {SYS_epoll_pwait2, 3, false}, {SYS_rt_sigtimedwait, 2, false},
    {SYS_semtimedop, 3, false}, {SYS_io_getevents, 4, false}, {SYS_io_pgetevents, 4, false},
};

enum { CALL_WORDS = 7 }; /* in /proc/PID/syscall: its number, and its arguments */

/* Of a thread that was asleep in a call just before the stop. */
struct observation {
    struct system_call call;
    struct sleep sleep;
};

struct mender {
    pid_t pid;
    bool is_narrow; /* a 32-bit process */
    struct cpu_clocks clocks;
    GHashTable *observations; /* by thread */
    /* Each is read only when needed, as the process waits meanwhile. */
    struct map *map;
    struct tracee *tracee;
};

struct mender *mender_new(pid_t pid, bool is_narrow)
{
    struct mender *mender = g_new0(struct mender, 1);
    mender->pid = pid;
    mender->is_narrow = is_narrow;
    mender->observations = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return mender;
}

void mender_free(struct mender *mender)
{
    if (mender->tracee != NULL)
        tracee_close(mender->tracee);
    g_free(mender->tracee);
    g_clear_pointer(&mender->map, map_free);
    g_hash_table_unref(mender->observations);
    g_free(mender);
}

static const struct timed_call *timed_call_of(int64_t number)
{
    for (size_t i = 0; i < G_N_ELEMENTS(timed_calls); i++)
        if (timed_calls[i].number == number)
            return &timed_calls[i];
    return NULL;
}

/* `words` is the call's number and its arguments. */
static bool is_narrow_transfer(pid_t id, const uint64_t *words)
{
    for (size_t i = 0; i < G_N_ELEMENTS(narrow_calls); i++) {
        const struct narrow_call *call = &narrow_calls[i];
        uint32_t flags = (uint32_t)words[1 + call->flags_at];
        struct iovec there = {(void *)(words[2] + call->flags_at * sizeof flags), sizeof flags};
        if (words[0] != (uint64_t)call->number ||
            (call->operation != 0 && words[1] != (uint64_t)call->operation))
            continue;
        if (call->operation != 0)
            process_vm_readv(id, &(struct iovec){&flags, sizeof flags}, 1, &there, 1, 0);
        return call->flags_at == 0 || (flags & MSG_WAITALL);
    }
    return false;
}

bool mender_observe(struct mender *mender, pid_t id)
{
    uint64_t words[CALL_WORDS];
    g_autoptr(GString) call = thread_file(id, "syscall");
    if (call == NULL || !g_ascii_isdigit(*call->str))
        return true;
    char *rest = call->str;
    for (size_t i = 0; i < CALL_WORDS; i++)
        words[i] = strtoull(rest, &rest, 0);
    if (mender->is_narrow)
        return !is_narrow_transfer(id, words);
    struct observation *seen = g_new0(struct observation, 1);
    memcpy(&seen->call, words, sizeof words);
    if (timed_call_of(seen->call.number) != NULL || is_transfer(seen->call.number))
        seen->sleep = sleep_observe(id, &mender->clocks);
    g_hash_table_insert(mender->observations, GINT_TO_POINTER(id), seen);
    return true;
}

static struct observation take_observation(struct mender *mender, pid_t id)
{
    const struct observation *found =
        g_hash_table_lookup(mender->observations, GINT_TO_POINTER(id));
    struct observation seen = found != NULL ? *found : (struct observation){.call.number = -1};
    g_hash_table_remove(mender->observations, GINT_TO_POINTER(id));
    return seen;
}

static bool is_in_libc(struct mender *mender, uint64_t address)
{
    if (mender->map == NULL) {
        struct proc proc;
        proc_open(&proc, mender->pid);
        mender->map = map_read(proc.maps);
        proc_close(&proc);
    }
    const struct region *code = mender->map != NULL ? map_find(mender->map, address) : NULL;
    return code != NULL &&
           allocator_of_library(code->path) == &allocator_descriptors[ALLOCATOR_GLIBC];
}

/* Negative if there is none. */
static int64_t timeout_us(pid_t id, const struct timed_call *timed, uint64_t argument)
{
    struct timespec timeout;
    if (timed->in_milliseconds)
        return (int64_t)(int)argument * 1000;
    if (argument == 0 || !thread_read(id, argument, &timeout, sizeof timeout) ||
        timeout.tv_sec > INT32_MAX)
        return -1;
    return timeout.tv_sec * G_USEC_PER_SEC + (timeout.tv_nsec + 999) / 1000;
}

/* libc's wrappers use neither their arguments afterwards nor the far end of the red zone, so there
 * the call is changed in place. It then stays in code that a cancellation can unwind. */
static void shorten_timeout(struct mender *mender, struct continuation *plan,
                            const struct timed_call *timed, int64_t slept_us)
{
    cpu_registers *registers = &plan->registers;
    struct system_call call = cpu_system_call_of(registers);
    uint64_t *argument = &call.arguments[timed->timeout_at];
    int64_t whole_us = timeout_us(plan->id, timed, *argument);
    if (whole_us <= 0 || slept_us == 0 || !cpu_is_waiting(registers))
        return;
    int64_t left_us = MAX(0, whole_us - slept_us);
    struct timespec left = timespec_of(left_us);
    bool in_place = plan->in_stub || is_in_libc(mender, CPU_IP(registers));
    *argument = timed->in_milliseconds ? (uint64_t)(left_us + 999) / 1000
                : in_place             ? CPU_SP(registers) - RED_ZONE_BYTES
                                       : continuation_add_data(plan, &left, sizeof left);
    if (!in_place) {
        continuation_add_call(plan, call, 0);
    } else if (timed->in_milliseconds || thread_write(plan->id, *argument, &left, sizeof left)) {
        cpu_set_system_call(registers, &call);
        thread_registers_set(plan->id, registers);
    }
}

/* Where the general registers have the call's number, reading them has done this (registers.c). */
static void restart_if_interrupted(struct continuation *plan)
{
    cpu_registers *registers = &plan->registers;
    if ((int64_t)CPU_SYSTEM_RESULT(registers) != -EINTR || CPU_SYSTEM_CALL(registers) == SYS_close)
        return;
    CPU_SYSTEM_RESULT(registers) = (uint64_t)-RESTART_UNLESS_HANDLED;
    thread_registers_set(plan->id, registers);
}

void mender_mend(struct mender *mender, pid_t id)
{
    struct continuation plan;
    struct observation seen = take_observation(mender, id);
    int64_t slept_us = sleep_length_us(id, seen.sleep);
    if (!continuation_begin(&plan, id))
        return;
    struct system_call call = cpu_system_call_of(&plan.registers);
    if (memcmp(&call, &seen.call, sizeof call) != 0 && !cpu_call_is_certain(id, &plan.registers))
        return;
    restart_if_interrupted(&plan);
    const struct timed_call *timed = timed_call_of(call.number);
    if (timed != NULL)
        shorten_timeout(mender, &plan, timed, slept_us);
    else if (!plan.in_stub || continuation_take_over(&plan))
        transfer_plan(&plan, mender->pid, slept_us);
    if (plan.step_count == 0)
        return;
    if (mender->tracee == NULL)
        tracee_open(mender->tracee = g_new(struct tracee, 1), mender->pid, NULL);
    continuation_start(&plan, mender->tracee);
}
