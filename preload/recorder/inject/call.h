/* Borrows a stopped thread to call functions. All of this runs on the tracer (stop/stop.h).
 *
 * The tracer may die between any two steps: the thread then finishes the call and restores itself
 * (wire/arch/remote_call.h), though a sleep that it was in starts again in full.
 */
#ifndef PRELOAD_RECORDER_INJECT_CALL_H
#define PRELOAD_RECORDER_INJECT_CALL_H

#include "preload/recorder/stop/tracee.h"
#include "preload/wire/arch/remote_call.h"

struct borrowed_thread {
    const struct tracee *tracee;
    pid_t id;
    cpu_registers registers;
    uint8_t vectors[CPU_VECTOR_BYTES];
    size_t vector_bytes;
    uint64_t blocked;
    uint64_t stub, frame, text; /* addresses */
    uint64_t errno_address;
    int saved_errno;
    bool lost; /* a call did not return, so the thread is no longer stopped */
};

/* Of a thread in a ptrace stop. */
bool thread_registers_get(pid_t id, cpu_registers *registers);

/* Whether it was stopped while it waited in a system call, to which it will go back. */
bool thread_is_waiting(const cpu_registers *registers);

/* Waits for the thread's next stop other than for a signal, and passes signals on by making the
 * request `resume`. Returns false if it has gone, or at the deadline. */
bool thread_await(pid_t id, int resume, int64_t deadline_us);

/* The thread must be at a safe point. After success, give it back whatever else fails. */
bool thread_borrow(struct borrowed_thread *thread, const struct tracee *tracee, pid_t id,
                   GError **error);
void thread_give_back(struct borrowed_thread *thread);

/* Copies a string to the thread's stack, in place of the last. Returns its address, or 0. */
uint64_t thread_text(const struct borrowed_thread *thread, const char *text);

/* Returns what the function does; 0 once the thread is `lost`, or if `function` is 0. */
uint64_t thread_call(struct borrowed_thread *thread, uint64_t function, uint64_t first,
                     uint64_t second, uint64_t third);

#endif
