/* The reasons not to attach that show without changing the process. */
#ifndef PRELOAD_RECORDER_INJECT_REFUSAL_H
#define PRELOAD_RECORDER_INJECT_REFUSAL_H

#include "preload/recorder/stop/tracee.h"

/* Fails with the cause and the remedy. */
bool check_attachable(const struct tracee *tracee, bool despite_seccomp, GError **error);

#endif
