/* Decides when to look at an image through /proc, and writes what is seen.
 *
 * Samples come every 10 ms while it is active, and more rarely when it is idle or has run long.
 * A peak snapshot is taken when the resident size has risen well past the last one, or has risen a
 * little and then stopped. Periodic snapshots start at 100 ms and come ever more rarely. Neither
 * kind may take more than a small share of the time, since the rings wait meanwhile.
 */
#ifndef PRELOAD_RECORDER_SERVE_SAMPLING_H
#define PRELOAD_RECORDER_SERVE_SAMPLING_H

#include "preload/recorder/serve/image.h"

/* Does whatever is due. Called between rounds. */
void sampling_step(struct image *image);

/* `label` may be NULL. */
void sampling_snapshot(struct image *image, enum trace_snapshot_kind kind, const char *label);

/* Takes a peak snapshot if the resident size is above the last one's. */
void sampling_catch_peak(struct image *image);

/* The program's totals now, less an estimate of the tracer's. */
bool sampling_totals(struct image *image, struct memory_totals *totals);

#endif
