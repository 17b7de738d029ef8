/* One thread of a 64-bit process, in a ptrace stop. All of this runs on the tracer (stop.h), and
 * fails once the thread runs or has gone. */
#ifndef PRELOAD_RECORDER_STOP_THREAD_H
#define PRELOAD_RECORDER_STOP_THREAD_H

#include "common/system/proc.h"
#include "preload/wire/arch/remote_call.h"

/* As in wire/arch/remote_call.h. */
bool thread_registers_set(pid_t id, const cpu_registers *registers);
bool thread_learn_restart(pid_t id, cpu_registers *registers);

/* For a few words, with no descriptor. Writing takes whole words, and ignores pages' protection. */
bool thread_read(pid_t id, uint64_t address, void *out, size_t size);
bool thread_write(pid_t id, uint64_t address, const void *bytes, size_t size);

/* A file in the thread's folder of /proc, as from read_file_at. The thread need not be stopped. */
GString *thread_file(pid_t id, const char *name);

#endif
