#include "preload/recorder/inject/call.h"

#include <limits.h>
#include <linux/futex.h>
#include <linux/rseq.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "common/base/error.h"
#include "preload/recorder/stop/stop.h"
#include "preload/recorder/stop/tracer.h"

enum {
    PATIENCE_US = 60000000,
    SPIN_PATIENCE_US = 200000, /* with no system call, before the call is taken to spin on a lock */
    SET_ID_SIGNAL = 33,        /* glibc's; its sender holds a lock that dlopen needs */
    GET_SEQUENCE_AREA = 0x420f, /* PTRACE_GET_RSEQ_CONFIGURATION, from Linux 5.13 */
};

static bool is_lock_wait(const cpu_registers *registers)
{
    const uint64_t arguments[] = CPU_SYSTEM_ARGUMENTS(registers);
    uint64_t call = CPU_SYSTEM_CALL(registers);
    return (call == SYS_futex && (arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAKE) ||
           call == SYS_sched_yield || call == SYS_nanosleep || call == SYS_clock_nanosleep;
}

/* While the others stay stopped, none can take a lock that the call needs and then wait for one
 * that the borrowed thread holds. But one may have such a lock already. */
static bool run_to_next_stop(struct borrowed_thread *thread, cpu_registers *registers,
                             int64_t deadline_us)
{
    int64_t first_us =
        thread->takes_locks ? g_get_monotonic_time() + SPIN_PATIENCE_US : deadline_us;
    if (ptrace(PTRACE_SYSCALL, thread->id, 0L, 0L) != 0)
        return false;
    bool stopped = stop_await(thread->id, PTRACE_SYSCALL, first_us) &&
                   cpu_registers_get(thread->id, registers);
    if (!thread->takes_locks || (stopped && !is_lock_wait(registers)))
        return stopped;
    thread->takes_locks = false;
    stop_release_others(thread->id);
    return stopped || (stop_await(thread->id, PTRACE_SYSCALL, deadline_us) &&
                       cpu_registers_get(thread->id, registers));
}

/* A real rt_sigreturn would make the kernel forget how long an interrupted sleep has left. So that
 * call becomes a harmless one, after which the thread stands ready to make it again. */
static bool await_return(struct borrowed_thread *thread, uint64_t *result)
{
    int64_t deadline_us = g_get_monotonic_time() + PATIENCE_US;
    cpu_registers now;
    do {
        if (!run_to_next_stop(thread, &now, deadline_us))
            return false;
    } while (CPU_IP(&now) != thread->stub + sizeof cpu_return_stub ||
             CPU_SYSTEM_CALL(&now) != SYS_rt_sigreturn);
    *result = CPU_STUB_RESULT(&now);
    CPU_SYSTEM_CALL(&now) = SYS_getpid;
    CPU_IP(&now) = thread->stub + CPU_STUB_SIGRETURN;
    return thread_registers_set(thread->id, &now) && run_to_next_stop(thread, &now, deadline_us);
}

/* A fault with its signal blocked would also reset the program's handler. */
static uint64_t signals_to_block(uint64_t blocked)
{
    static const int open[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SET_ID_SIGNAL};
    uint64_t mask = UINT64_MAX;
    for (size_t i = 0; i < G_N_ELEMENTS(open); i++)
        mask &= ~(UINT64_C(1) << (open[i] - 1));
    return mask | blocked;
}

uint64_t thread_call(struct borrowed_thread *thread, uint64_t function, struct arguments arguments)
{
    if (thread->lost || function == 0)
        return 0;
    cpu_registers registers = thread->registers;
    uint64_t result = 0, mask = signals_to_block(thread->blocked);
    cpu_prepare_call(&registers, thread->frame, thread->stub, function, arguments.words);
    thread->lost = !tracee_write(thread->tracee, thread->frame, &thread->stub, sizeof(uint64_t)) ||
                   !thread_registers_set(thread->id, &registers) ||
                   ptrace(PTRACE_SETSIGMASK, thread->id, sizeof mask, &mask) != 0 ||
                   !await_return(thread, &result);
    return thread->lost ? 0 : result;
}

uint64_t thread_call_libc(struct borrowed_thread *thread, const char *name,
                          struct arguments arguments)
{
    return thread_call(thread, tracee_symbol(thread->tracee, &thread->tracee->libc, name),
                       arguments);
}

uint64_t thread_text(const struct borrowed_thread *thread, const char *text)
{
    size_t size = strlen(text) + 1;
    bool written =
        !thread->lost && size <= PATH_MAX && tracee_write(thread->tracee, thread->text, text, size);
    return written ? thread->text : 0;
}

/* An older kernel does not say, so only an area that glibc has registered is known. */
static uint64_t sequence_area(const struct borrowed_thread *thread)
{
    const struct tracee *tracee = thread->tracee;
    struct {
        uint64_t area;
        uint32_t size, signature, flags, padding;
    } registered;
    int64_t offset = 0;
    if (ptrace((int)GET_SEQUENCE_AREA, thread->id, sizeof registered, &registered) > 0)
        return registered.area;
    uint64_t place = tracee_symbol(tracee, &tracee->loader, "__rseq_offset");
    return tracee_read(tracee, place, &offset, sizeof offset)
               ? CPU_THREAD_POINTER(&thread->registers) + (uint64_t)offset
               : 0;
}

/* The kernel aborts a restartable sequence when its thread next resumes. It would find this one
 * elsewhere by then, and forget the sequence. */
static void abort_sequence(struct borrowed_thread *thread)
{
    uint64_t current = 0;
    struct rseq_cs sequence;
    if (tracee_read(thread->tracee, sequence_area(thread) + offsetof(struct rseq, rseq_cs),
                    &current, sizeof current) &&
        tracee_read(thread->tracee, current, &sequence, sizeof sequence) &&
        CPU_IP(&thread->registers) - sequence.start_ip < sequence.post_commit_offset)
        CPU_IP(&thread->registers) = sequence.abort_ip;
}

static bool place_stub(struct borrowed_thread *thread)
{
    const struct tracee *tracee = thread->tracee;
    thread->stub = tracee_spare_code(tracee, 0, sizeof cpu_return_stub);
    return tracee_read(tracee, thread->stub, thread->under_stub, sizeof thread->under_stub) &&
           tracee_write(tracee, thread->stub, cpu_return_stub, sizeof cpu_return_stub);
}

/* dlopen frees the message of an earlier failure, which the program may be about to ask for, or be
 * reading. Before glibc 2.34 the form that libc has leaves it alone. */
static void set_aside_errors(struct borrowed_thread *thread)
{
    const struct tracee *tracee = thread->tracee;
    Elf64_Sym number, message;
    thread->errno_address = thread_call_libc(thread, "__errno_location", ARGUMENTS(0));
    if (!tracee_read(tracee, thread->errno_address, &thread->saved_errno, sizeof(int)) ||
        !tracee_find(tracee, &tracee->libc, "errno", &number) ||
        !tracee_find(tracee, &tracee->libc, "__libc_dlerror_result", &message))
        return;
    uint64_t address = thread->errno_address - number.st_value + message.st_value;
    if (tracee_read(tracee, address, &thread->saved_dlerror, sizeof(uint64_t)) &&
        tracee_write(tracee, address, &(uint64_t){0}, sizeof(uint64_t)))
        thread->dlerror_address = address;
}

/* The first call of dlerror hands out a message, and the second frees it. */
static void restore_errors(struct borrowed_thread *thread)
{
    const struct tracee *tracee = thread->tracee;
    uint64_t left = 0;
    tracee_read(tracee, thread->dlerror_address, &left, sizeof left);
    for (int i = 0; i < 2 && left != 0; i++)
        thread_call_libc(thread, "dlerror", ARGUMENTS(0));
    if (thread->lost)
        return;
    tracee_write(tracee, thread->dlerror_address, &thread->saved_dlerror, sizeof(uint64_t));
    tracee_write(tracee, thread->errno_address, &thread->saved_errno, sizeof(int));
}

static bool write_frame(struct borrowed_thread *thread)
{
    g_autofree struct cpu_frame *frame = g_new0(struct cpu_frame, 1);
    thread->text = CPU_SP(&thread->registers) - RED_ZONE_BYTES - PATH_MAX;
    cpu_make_frame(frame, thread->text, &thread->registers, &thread->vectors, thread->blocked,
                   thread->stub);
    thread->frame = frame->address;
    return tracee_write(thread->tracee, frame->address, frame->bytes, frame->size);
}

bool thread_borrow(struct borrowed_thread *thread, const struct tracee *tracee, pid_t id,
                   GError **error)
{
    *thread = (struct borrowed_thread){.tracee = tracee, .id = id};
    if (!cpu_registers_get(id, &thread->registers) || !cpu_vectors_get(id, &thread->vectors) ||
        ptrace(PTRACE_GETSIGMASK, id, sizeof thread->blocked, &thread->blocked) != 0 ||
        ptrace(PTRACE_SETOPTIONS, id, 0L, (long)PTRACE_O_TRACESYSGOOD) != 0)
        return fail_errno(error, "cannot save the registers of process %d", tracee->pid);
    abort_sequence(thread);
    if (!place_stub(thread) || !write_frame(thread))
        return fail(error,
                    "cannot write to the memory of process %d: it has run another program, or the "
                    "kernel forbids it; try again, or use `fragtrace inspect --heap`",
                    tracee->pid);
    tracer_begin_step();
    thread->lost = !thread_learn_restart(id, &thread->registers);
    set_aside_errors(thread);
    return true;
}

/* The general registers go last: until then the thread can still restore itself. Detaching makes
 * the kernel look at them for a system call to restart. */
void thread_give_back(struct borrowed_thread *thread)
{
    const struct cpu_vectors *vectors = &thread->vectors;
    restore_errors(thread);
    if (!thread->lost && cpu_set_put(thread->id, vectors->set, vectors->bytes, vectors->size) &&
        ptrace(PTRACE_SETSIGMASK, thread->id, sizeof thread->blocked, &thread->blocked) == 0 &&
        thread_registers_set(thread->id, &thread->registers))
        tracee_write(thread->tracee, thread->stub, thread->under_stub, sizeof thread->under_stub);
    tracer_end_step();
}
