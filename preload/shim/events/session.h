/* This process's membership of a recording: joining it at start-up and after fork, and leaving it.
 * No descriptor outlives a call. */
#ifndef PRELOAD_SHIM_EVENTS_SESSION_H
#define PRELOAD_SHIM_EVENTS_SESSION_H

#include "preload/shim/events/state.h"
#include "preload/wire/join.h"
#include "preload/wire/producer.h"

/* Set before the first event. */
extern struct sampling session_sampling;

/* Joins the recording of this name. `description` holds what the recorder needs to know about this
 * image, and `origin` is kept for session_origin. Called once. */
void session_join(const char *name, const char *origin, const struct join_request *description);

/* In its place, for an injected shim: the first once, and the second at each attach, while no other
 * thread runs or has a channel. That returns whether it joined, and waits for no snapshot. */
void session_prepare(void);
bool session_attach(const char *name, const struct join_request *description);

/* Whether a forked child is to join. Unlike `process`, it inherits this. */
extern bool session_recording;

/* Joins a child that was forked behind libc's back. Returns what session_image should. */
struct image_page *session_settle(void);

/* The image's page while events are wanted, else NULL. */
ALWAYS_INLINE struct image_page *session_image(void)
{
    struct image_page *image = atomic_load_explicit(&process.image, memory_order_acquire);
    if (LIKELY(image != NULL) || atomic_load_explicit(&process.settled, memory_order_relaxed))
        return image;
    return session_settle();
}

/* What the recorder answered; all zero if this process has not joined. */
const struct join_reply *session_membership(void);

/* False in a vfork child, which runs in its parent's image. */
bool session_is_own(void);

/* "FRAGTRACE_SESSION=name", for the programs that this one starts. */
const char *session_assignment(void);

/* The FRAGTRACE_OUTPUT assignment that started this recording, or NULL. */
const char *session_origin(void);

/* Stops recording this image, and tells the user why unless `fragtrace record` will. */
void session_stop(enum ring_status reason);

/* From a vfork child: sends JOIN_SPAWNING or JOIN_SPAWN_FAILED. */
void session_announce(enum join_kind kind, const char *path);

#endif
