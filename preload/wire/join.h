/* How a process joins a recording: one message each way on the recorder's socket
 * (schema/control.h). Both have the same layout in 32-bit and 64-bit processes. */
#ifndef PRELOAD_WIRE_JOIN_H
#define PRELOAD_WIRE_JOIN_H

#include "preload/wire/layout.h"
#include "preload/wire/linked.h"
#include "schema/control.h"
#include "schema/sampling.h"

#define SESSION_VARIABLE "FRAGTRACE_SESSION"
#define OUTPUT_VARIABLE "FRAGTRACE_OUTPUT"

enum join_kind {
    JOIN_IMAGE = CONTROL_FIRST_PRIVATE, /* may carry /proc/self/mem; gets a join_reply */
    JOIN_SPAWNING,                      /* a vfork child is about to exec `path`; no reply */
    JOIN_SPAWN_FAILED,                  /* that exec failed; no reply */
    JOIN_LINKED,                        /* before JOIN_IMAGE; gets a linked_plan */
};

struct join_request {
    uint32_t version; /* CONTROL_VERSION */
    uint32_t kind;
    alignas(8) uint64_t parent_key; /* proves descent from an image; 0 after exec */
    uint64_t fork_serial;           /* 0 where the parent recorded no fork */
    uint32_t flags;                 /* trace_process_flags */
    uint32_t pointer_bytes;
    uint32_t language; /* a trace_language, if the shim can read its interpreter's frames */
    char interpreter[INTERPRETER_NAME_BYTES]; /* as "Python 3.8.2", whether it can or not; "" if
                                                 there is none */
    struct linked_summary linked;
    char allocator[64];
    char path[512]; /* the allocator's, or the program's for JOIN_SPAWNING */
};

/* With CONTROL_OK it carries two descriptors: the session page and the image's file. */
struct join_reply {
    uint32_t status;   /* a control_status */
    uint32_t launched; /* `fragtrace record` is there to tell the user of trouble */
    alignas(8) uint64_t key;
    struct ring_plan plan;
    uint16_t scripts;     /* whether to record script frames */
    uint16_t object_rate; /* one of pymalloc's objects in so many is recorded; 0: none */
    uint32_t ptracer; /* the recorder's pid, if it must be allowed to stop the process; else 0 */
    struct sampling sampling;
};

/* A recorder started by the shim finds its listening socket here. */
enum { RECORDER_LISTENER_FD = 3 };

#endif
