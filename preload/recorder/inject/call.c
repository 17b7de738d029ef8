#include "preload/recorder/inject/call.h"

#include <limits.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "common/base/error.h"
#include "common/system/registers.h"

enum {
    PATIENCE_US = 15000000, /* longer than the shim's own */
    FIRST_PAUSE_US = 10,
    LONGEST_PAUSE_US = 1000,
    SET_ID_SIGNAL = 33, /* glibc's; its sender holds a lock that dlopen needs */
    /* The kernel's results for a call that is to start again. */
    RESTART = 512,
    RESTART_UNLESS_HANDLED = 514,
    RESTART_WITH_BLOCK = 516,
};

static bool transfer(int request, pid_t id, unsigned type, void *bytes, size_t size)
{
    return ptrace(request, id, (long)type, &(struct iovec){bytes, size}) == 0;
}

bool thread_registers_get(pid_t id, cpu_registers *registers)
{
    return transfer(PTRACE_GETREGSET, id, NT_PRSTATUS, registers, sizeof *registers);
}

static bool set_registers(pid_t id, cpu_registers registers)
{
    return transfer(PTRACE_SETREGSET, id, NT_PRSTATUS, &registers, sizeof registers);
}

bool thread_is_waiting(const cpu_registers *registers)
{
    uint64_t error = -CPU_SYSTEM_RESULT(registers);
    return (int64_t)CPU_SYSTEM_CALL(registers) >= 0 &&
           (error == RESTART || error == RESTART_UNLESS_HANDLED || error == RESTART_WITH_BLOCK);
}

bool thread_await(pid_t id, int resume, int64_t deadline_us)
{
    for (gulong pause_us = FIRST_PAUSE_US; g_get_monotonic_time() < deadline_us;) {
        int status = 0;
        pid_t changed = waitpid(id, &status, __WALL | WNOHANG);
        if (changed < 0 || (changed > 0 && !WIFSTOPPED(status)))
            return false;
        if (changed == 0) {
            g_usleep(pause_us);
            pause_us = MIN(2 * pause_us, LONGEST_PAUSE_US);
        } else if (status >> 16 == PTRACE_EVENT_STOP || WSTOPSIG(status) == (SIGTRAP | 0x80)) {
            return true;
        } else {
            if (resume == PTRACE_CONT) /* the signal's stop has used up the interruption */
                ptrace(PTRACE_INTERRUPT, id, 0L, 0L);
            ptrace(resume, id, 0L, (long)WSTOPSIG(status));
        }
    }
    return false;
}

static bool run_to_next_stop(pid_t id, cpu_registers *registers, int64_t deadline_us)
{
    return ptrace(PTRACE_SYSCALL, id, 0L, 0L) == 0 &&
           thread_await(id, PTRACE_SYSCALL, deadline_us) && thread_registers_get(id, registers);
}

/* A real rt_sigreturn would make the kernel forget how long an interrupted sleep has left. So that
 * call becomes a harmless one, after which the thread stands ready to make it again. */
static bool await_return(const struct borrowed_thread *thread, uint64_t *result)
{
    int64_t deadline_us = g_get_monotonic_time() + PATIENCE_US;
    cpu_registers now;
    do {
        if (!run_to_next_stop(thread->id, &now, deadline_us))
            return false;
    } while (CPU_IP(&now) != thread->stub + sizeof cpu_return_stub ||
             CPU_SYSTEM_CALL(&now) != SYS_rt_sigreturn);
    *result = CPU_STUB_RESULT(&now);
    CPU_SYSTEM_CALL(&now) = SYS_getpid;
    CPU_IP(&now) = thread->stub + CPU_STUB_SIGRETURN;
    return set_registers(thread->id, now) && run_to_next_stop(thread->id, &now, deadline_us);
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

uint64_t thread_call(struct borrowed_thread *thread, uint64_t function, uint64_t first,
                     uint64_t second, uint64_t third)
{
    if (thread->lost || function == 0)
        return 0;
    cpu_registers registers = thread->registers;
    uint64_t result = 0, mask = signals_to_block(thread->blocked);
    cpu_prepare_call(&registers, thread->frame, function, (uint64_t[]){first, second, third});
    thread->lost = !tracee_write(thread->tracee, thread->frame, &thread->stub, sizeof(uint64_t)) ||
                   !set_registers(thread->id, registers) ||
                   ptrace(PTRACE_SETSIGMASK, thread->id, sizeof mask, &mask) != 0 ||
                   !await_return(thread, &result);
    return thread->lost ? 0 : result;
}

uint64_t thread_text(const struct borrowed_thread *thread, const char *text)
{
    size_t size = strlen(text) + 1;
    bool written =
        !thread->lost && size <= PATH_MAX && tracee_write(thread->tracee, thread->text, text, size);
    return written ? thread->text : 0;
}

/* The stub goes in the unused end of the last page of some code, and stays there. */
static uint64_t place_stub(const struct tracee *tracee)
{
    const struct tracee_module *modules[] = {&tracee->libc, &tracee->loader};
    for (size_t i = 0; i < G_N_ELEMENTS(modules); i++) {
        uint64_t end = modules[i]->code.end;
        if (-end % page_bytes() >= sizeof cpu_return_stub &&
            tracee_write(tracee, end, cpu_return_stub, sizeof cpu_return_stub))
            return end;
    }
    return 0;
}

/* rt_sigreturn restarts no system call, so the frame has the thread about to make it again. */
static bool write_frame(struct borrowed_thread *thread)
{
    cpu_registers resumed = thread->registers;
    if (thread_is_waiting(&resumed)) {
        CPU_SYSTEM_RESULT(&resumed) = CPU_SYSTEM_CALL(&resumed);
        CPU_IP(&resumed) -= CPU_SYSTEM_CALL_BYTES;
    }
    g_autofree uint8_t *vectors = g_memdup2(thread->vectors, sizeof thread->vectors);
    size_t size = cpu_vectors_for_frame(vectors);
    thread->text = CPU_SP(&resumed) - RED_ZONE_BYTES - PATH_MAX;
    uint64_t place = (thread->text - size) & -(uint64_t)CPU_VECTOR_ALIGNMENT;
    struct cpu_signal_frame frame =
        cpu_signal_frame_of(&resumed, place, thread->blocked, thread->stub);
    thread->frame = cpu_frame_below(place);
    return tracee_write(thread->tracee, place, vectors, size) &&
           tracee_write(thread->tracee, thread->frame, &frame, sizeof frame);
}

bool thread_borrow(struct borrowed_thread *thread, const struct tracee *tracee, pid_t id,
                   GError **error)
{
    *thread = (struct borrowed_thread){.tracee = tracee, .id = id};
    struct iovec vectors = {thread->vectors, sizeof thread->vectors};
    if (!thread_registers_get(id, &thread->registers) ||
        ptrace(PTRACE_GETREGSET, id, (long)CPU_VECTOR_SET, &vectors) != 0 ||
        ptrace(PTRACE_GETSIGMASK, id, sizeof thread->blocked, &thread->blocked) != 0 ||
        ptrace(PTRACE_SETOPTIONS, id, 0L, (long)PTRACE_O_TRACESYSGOOD) != 0)
        return fail_errno(error, "cannot save the registers of process %d", tracee->pid);
    thread->vector_bytes = vectors.iov_len;
    if ((thread->stub = place_stub(tracee)) == 0 || !write_frame(thread))
        return fail(error,
                    "cannot write to the memory of process %d: it has run another program, or the "
                    "kernel forbids it; try again, or use `fragtrace inspect --heap`",
                    tracee->pid);
    thread->errno_address =
        thread_call(thread, tracee_symbol(tracee, &tracee->libc, "__errno_location"), 0, 0, 0);
    tracee_read(tracee, thread->errno_address, &thread->saved_errno, sizeof thread->saved_errno);
    return true;
}

/* The general registers go last: until then the thread can still restore itself. Detaching makes
 * the kernel look at them for a system call to restart. */
void thread_give_back(struct borrowed_thread *thread)
{
    if (thread->lost)
        return;
    tracee_write(thread->tracee, thread->errno_address, &thread->saved_errno,
                 sizeof thread->saved_errno);
    if (transfer(PTRACE_SETREGSET, thread->id, CPU_VECTOR_SET, thread->vectors,
                 thread->vector_bytes) &&
        ptrace(PTRACE_SETSIGMASK, thread->id, sizeof thread->blocked, &thread->blocked) == 0)
        set_registers(thread->id, thread->registers);
}
