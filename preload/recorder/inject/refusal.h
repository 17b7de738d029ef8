/* The reasons not to make a call in a process that show without changing it. */
#ifndef PRELOAD_RECORDER_INJECT_REFUSAL_H
#define PRELOAD_RECORDER_INJECT_REFUSAL_H

#include "preload/recorder/stop/tracee.h"

/* Each fails with the cause and the remedy. */
bool check_attachable(const struct tracee *tracee, bool despite_seccomp, GError **error);

/* These fail with a bare cause, as "it is suspended". The second runs on the tracer. */
bool check_can_lend_thread(const struct tracee *tracee, GError **error);
bool check_allocator_may_run(pid_t id, GError **error);

#endif
