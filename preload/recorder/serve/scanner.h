/* The pointer scans of --holders, at marks and at the end of an image.
 *
 * The reading thread stops the process, lets the main thread drain the rings, and copies memory, so
 * the copy, the live blocks and the snapshot are all of one instant. The scan itself runs on
 * another thread while the program and the recording go on, and its records follow when it is done.
 */
#ifndef PRELOAD_RECORDER_SERVE_SCANNER_H
#define PRELOAD_RECORDER_SERVE_SCANNER_H

#include "preload/recorder/serve/reading.h"
#include "preload/recorder/serve/recording.h"

struct scan_job;

/* The pid by which the process knows the recorder; 0 if it has none, or will not be scanned. */
pid_t scanner_pid_in(const struct image *image);

/* NULL if this snapshot gets no scan; the next two accept that. */
struct scan_job *scanner_plan(struct reading *reading);

/* The one call for the reading thread, once it has the snapshot's map. */
void scanner_capture(struct scan_job *job);

/* Takes the job, and starts it for the snapshot that has
 * just been written, or notes why it cannot be done. With a `snapshot` of 0 it only frees it. */
void scanner_start(struct scan_job *job, struct image *image, uint32_t snapshot);

/* Writes the scans that are done; with `wait`, all of them. */
void scanner_collect(struct recording *recording, bool wait);

#endif
