/* Turns the records in an image's rings (wire/records.h) into the trace's, merged by stamp
 * (shim/events/order.h), and acts on the requests among them. */
#ifndef PRELOAD_RECORDER_SERVE_DRAIN_H
#define PRELOAD_RECORDER_SERVE_DRAIN_H

#include "preload/recorder/serve/image.h"

/* One round: acts on every event that was published before the call. Stops early once the image
 * asks to exit or proves damaged; the caller then ends it. Returns the number of words taken. */
size_t drain(struct image *image);

/* Whether the shared ring has records left for the next round; a thread may be waiting for that. */
bool drain_has_request(const struct image *image);

#endif
