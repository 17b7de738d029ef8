/* Borrows a stopped thread to call functions. All of this runs on the tracer (stop/stop.h).
 *
 * The thread gets back its registers, signal mask, errno and pending dlerror. Should the tracer
 * itself be killed, the thread finishes the call and restores the first two by itself
 * (wire/arch/remote_call.h).
 */
#ifndef PRELOAD_RECORDER_INJECT_CALL_H
#define PRELOAD_RECORDER_INJECT_CALL_H

#include "preload/recorder/stop/thread.h"
#include "preload/recorder/stop/tracee.h"

struct borrowed_thread {
    const struct tracee *tracee;
    pid_t id;
    cpu_registers registers;
    struct cpu_vectors vectors;
    uint64_t blocked;
    uint64_t stub, frame, text; /* addresses */
    uint8_t under_stub[sizeof cpu_return_stub];
    uint64_t errno_address, dlerror_address, saved_dlerror;
    int saved_errno;
    bool takes_locks; /* the caller's to set: the other threads resume once a call has to wait */
    bool lost;        /* a call did not return, so the thread is no longer stopped */
};

struct arguments {
    uint64_t words[CPU_CALL_ARGUMENTS];
};
#define ARGUMENTS(...) ((struct arguments){{__VA_ARGS__}})

/* The thread must be at a safe point. After success, give it back whatever else fails. */
bool thread_borrow(struct borrowed_thread *thread, const struct tracee *tracee, pid_t id,
                   GError **error);
void thread_give_back(struct borrowed_thread *thread);

/* Copies a string to the thread's stack, in place of the last. Returns its address, or 0. */
uint64_t thread_text(const struct borrowed_thread *thread, const char *text);

/* Returns what the function does; 0 once the thread is `lost`, or if `function` is 0. */
uint64_t thread_call(struct borrowed_thread *thread, uint64_t function, struct arguments arguments);

/* The same, for one of libc's functions. */
uint64_t thread_call_libc(struct borrowed_thread *thread, const char *name,
                          struct arguments arguments);

#endif
