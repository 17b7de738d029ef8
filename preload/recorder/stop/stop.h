/* Stopping all of a process's threads for a moment, with ptrace.
 *
 * No signal is sent or lost, blocked system calls resume, and a process that was stopped already
 * stays so. If the caller dies meanwhile, the process runs on.
 */
#ifndef PRELOAD_RECORDER_STOP_STOP_H
#define PRELOAD_RECORDER_STOP_STOP_H

#include "common/system/proc.h"
#include "common/system/registers.h"

/* `threads` holds a struct thread_registers for each thread, and is never empty. */
typedef bool stopped_work(GArray *threads, void *context, GError **error);

/* Stops process `pid`, calls `work` and resumes the process. `work` runs on a thread of its own,
 * which is the tracer and may make further ptrace requests; the caller waits for it. Fails if
 * `work` does, if tracing is refused, or if a thread does not stop within two seconds. */
bool while_stopped(pid_t pid, stopped_work *work, void *context, GError **error);

/* Whether the process's memory is open in `proc`, which takes the right to trace it too. If not,
 * fails with the cause and the remedy. */
bool check_memory_open(const struct proc *proc, GError **error);

#endif
