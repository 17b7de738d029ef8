/* Turns the records in an image's rings (wire/records.h) into the trace's, merged by stamp
 * (shim/events/order.h), and acts on the requests among them. */
#ifndef PRELOAD_RECORDER_SERVE_DRAIN_H
#define PRELOAD_RECORDER_SERVE_DRAIN_H

#include "preload/recorder/serve/image.h"

/* One round: acts on every event that was published before the call, unless the monitor holds them.
 * Snapshots are only queued. Stops early once the image proves damaged; the caller then ends it.
 * Returns the number of words taken. */
size_t drain(struct image *image);

/* Releases the threads whose snapshots have been written. */
void drain_acknowledge(const struct image *image);

/* The usable bytes of live blocks, counting events that are taken but not yet written. It stands
 * still while the monitor holds events. */
uint64_t drain_live_bytes(const struct image *image);

/* Whether the shared ring has records left for the next round; a thread may be waiting for that. */
bool drain_has_request(const struct image *image);

#endif
