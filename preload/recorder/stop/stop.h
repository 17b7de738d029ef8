/* The one way to stop a process's threads for a moment, with ptrace, and to resume them.
 *
 * No signal is sent or lost, a system call gives what it would have given (mend.h), and a process
 * that was stopped already stays so. If the caller dies meanwhile, the process runs on.
 */
#ifndef PRELOAD_RECORDER_STOP_STOP_H
#define PRELOAD_RECORDER_STOP_STOP_H

#include "common/system/proc.h"
#include "common/system/registers.h"

/* `threads` holds a struct thread_registers for each thread, and is never empty. */
typedef bool stopped_work(GArray *threads, void *context, GError **error);

/* Stops process `pid`, calls `work` and resumes the process. `work` runs on the tracer (tracer.h),
 * and may make further ptrace requests; the caller waits for it. Fails if `work` does, if tracing
 * is refused, or if a thread does not stop within two seconds. */
bool while_stopped(pid_t pid, stopped_work *work, void *context, GError **error);

/* The next four are for `work` to call. */

/* How long ago the first thread was interrupted. */
int64_t stop_length_ns(void);

/* Lets these struct thread_registers of its own run for an instant, and brings them up to date.
 * Returns false if one of them does not stop again. */
bool stop_run_briefly(const GPtrArray *threads, gulong run_us);

/* Resumes every other thread for good. */
void stop_release_others(pid_t kept);

/* Waits for the thread's next stop other than for a signal, and passes signals on by making the
 * request `resume`. Returns false if it has gone, or at the deadline. */
bool stop_await(pid_t id, int resume, int64_t deadline_us);

/* Whether the process's memory is open in `proc`, which takes the right to trace it too. If not,
 * fails with the cause and the remedy. */
bool check_memory_open(const struct proc *proc, GError **error);

#endif
