/* Where ptrace requests are made: a process that shares the caller's memory and descriptors.
 *
 * Between interrupting a thread and mending its call, or while a thread is borrowed, the tracer's
 * death would leave that thread changed. So it is out of reach of what kills the caller or its
 * group, and finishes such a step first. Its end lets go of every thread, stopped or not.
 */
#ifndef PRELOAD_RECORDER_STOP_TRACER_H
#define PRELOAD_RECORDER_STOP_TRACER_H

#include <glib.h>
#include <stdbool.h>

/* Runs `job` there and waits for it. The job returns false if it was not allowed to trace. It is
 * then run again on a thread, since Yama may allow only the caller, as an ancestor. If the tracer
 * crashes or is killed, so is the caller. Fails only if not even a thread can be started. */
bool tracer_run(bool (*job)(void *), void *context, GError **error);

/* Sleeps for that long, less than a second, or until a traced thread may have stopped. */
void tracer_pause(gulong us);

/* Around a step that must be finished. They nest. */
void tracer_begin_step(void);
void tracer_end_step(void);

#endif
