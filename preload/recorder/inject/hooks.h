/* Puts an injected shim's hooks in place and takes them out, as wire/attach.h describes. */
#ifndef PRELOAD_RECORDER_INJECT_HOOKS_H
#define PRELOAD_RECORDER_INJECT_HOOKS_H

#include "preload/recorder/heaps/heap_capture.h"
#include "preload/recorder/stop/tracee.h"

struct attachment {
    struct tracee tracee;
    const char *session;

    /* The heap at the instant when tracing began, if `walked`; else `doubt` says why not. */
    struct heap_capture capture;
    bool walked;
    GError *doubt;
    bool exact; /* no thread was inside the allocator then */
    int64_t stopped_ns;
};

/* Has the shim make ready to hook an allocator that is linked into the executable, if there is one
 * and it has not yet. That lasts from one attach to the next. */
bool hooks_link(struct tracee *tracee, GError **error);

/* Stops the process, walks its heap, and has the shim join the session, whose socket another thread
 * must be serving. The shim must have no hooks in place. */
bool hooks_install(struct attachment *attachment, GError **error);

/* Closes the gate and undoes every change, unless the process is not attached to that session. */
bool hooks_remove(struct tracee *tracee, const char *session, GError **error);

#endif
