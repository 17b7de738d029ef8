/* Makes a forked child's heap the one that its parent's fork record stands for.
 *
 * The record is written before the fork, while other threads run on. So until the fork is over, a
 * thread that records an event waits before it returns to the program: nothing in the child can
 * then know of that event. The wait is bounded, as the thread may hold a lock that fork needs.
 */
#ifndef PRELOAD_SHIM_EVENTS_FORK_H
#define PRELOAD_SHIM_EVENTS_FORK_H

#include "preload/shim/events/state.h"

/* What a child tells the recorder. */
struct fork_point {
    uint64_t serial; /* of the record; 0 if there is none */
    bool exact;      /* no thread gave up waiting */
};

/* For the prepare handler, and then for the parent's or the child's. */
void fork_begin(void);
void fork_end_in_parent(void);
struct fork_point fork_end_in_child(void);

/* Called after an event is recorded. Returns at once unless another thread is forking. */
void fork_wait(void);

#endif
