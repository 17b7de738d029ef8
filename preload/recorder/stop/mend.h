/* Undoes what a stop does to a thread's system call.
 *
 * The kernel starts most interrupted calls again by itself, and registers_of_stopped sees to those
 * that fail with EINTR. That leaves calls that have moved part of their data, and calls whose
 * timeout would start anew. Only those of 64-bit processes are mended.
 */
#ifndef PRELOAD_RECORDER_STOP_MEND_H
#define PRELOAD_RECORDER_STOP_MEND_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Serves one stop of one process. */
struct mender *mender_new(pid_t pid, bool is_narrow /* a 32-bit process */);
void mender_free(struct mender *mender);

/* Before any thread is interrupted: notes since when this one waits, if its call has a timeout.
 * Returns false if it is in a call that would be cut short and cannot be mended. */
bool mender_observe(struct mender *mender, pid_t id);

/* On the tracer, each time that the thread has stopped, after registers_of_stopped. */
void mender_mend(struct mender *mender, pid_t id);

#endif
