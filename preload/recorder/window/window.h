/* Keeps a trace to a checkpoint and the latest events.
 *
 * When the events reach 11/8 of the window, a thread writes a new file beside the trace: a
 * checkpoint of the oldest (fold.h), and then the rest. That file takes the trace's name in one
 * rename, and the writer goes on in it. Until then the trace is left as it is, so a failure or a
 * kill loses nothing. The caller waits only if the events reach two windows first.
 */
#ifndef PRELOAD_RECORDER_WINDOW_WINDOW_H
#define PRELOAD_RECORDER_WINDOW_WINDOW_H

#include "common/trace/writer.h"

struct window;

/* Fails unless the writer's file can be replaced. `path` is for messages. */
struct window *window_new(struct writer *writer, uint64_t size_bytes, const char *path,
                          GError **error);

/* Call it often, and outside a snapshot. Returns NULL, or a warning that the caller frees. */
char *window_step(struct window *window);

/* Gives up a compaction that is under way. Accepts NULL. */
void window_free(struct window *window);

#endif
