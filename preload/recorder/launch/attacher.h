/* Brings running processes into a recording, one after another, on a thread of its own: those that
 * have joined must be served meanwhile. There is one attacher, and the recorder drives it. */
#ifndef PRELOAD_RECORDER_LAUNCH_ATTACHER_H
#define PRELOAD_RECORDER_LAUNCH_ATTACHER_H

#include "preload/recorder/serve/recording.h"
#include "preload/recorder/stop/tracee.h"

struct attach_request {
    bool despite_seccomp;
    bool tree; /* also take the descendants that exist already */
};

/* Whether a process can be attached to. It changes nothing. */
bool attacher_check(const struct tracee *tracee, bool despite_seccomp, GError **error);

/* Loads the shim, or clears one that is there. */
bool attacher_load(struct tracee *tracee, GError **error);

/* Sets the hooks of a recording whose root has the shim loaded. */
void attacher_drive(struct recording_options *options, struct attach_request request);

/* Once the recording is over: takes the hooks out of every process that has them. */
void attacher_detach(void);

#endif
