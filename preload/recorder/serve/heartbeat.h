/* Shows traced threads that the recorder is working, whatever it is busy with.
 *
 * A thread that waits gives up when its image's heartbeat stops (wire/producer.h). Each round beats
 * it, and so does a thread here, once a second, for as long as the recorder uses CPU time. One that
 * is blocked, as on a stalled disk or pipe, uses none; if it is then told to stop, this thread ends
 * it.
 */
#ifndef PRELOAD_RECORDER_SERVE_HEARTBEAT_H
#define PRELOAD_RECORDER_SERVE_HEARTBEAT_H

#include "preload/wire/layout.h"

/* `path` is the trace's, for a message. Returns false, with errno set, on failure. */
bool heartbeat_start(const char *path);

void heartbeat_add(struct image_page *page);
void heartbeat_remove(struct image_page *page);

#endif
