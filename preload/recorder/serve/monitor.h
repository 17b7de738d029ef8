/* Decides when to look at an image through /proc, and writes what is seen.
 *
 * Samples come every 10 ms while it is active, and more rarely when it is idle or has run long.
 * A peak snapshot is taken when the resident size has risen well past the last one, or has risen a
 * little and then stopped. Periodic snapshots start at 100 ms and come ever more rarely. Neither
 * kind may take more than a small share of the time, since the rings wait meanwhile.
 */
#ifndef PRELOAD_RECORDER_SERVE_MONITOR_H
#define PRELOAD_RECORDER_SERVE_MONITOR_H

#include "preload/recorder/observe/snapshot.h"

struct image;

struct monitor {
    uint64_t sample_ns, periodic_ns, periodic_interval_ns, rest_until_ns;
    uint64_t peak_bytes, resident_bytes; /* at the last peak snapshot, and the last look */
    unsigned periodic_count;
    bool has_snapshot, active;
    struct memory_totals last_sample;
    uint64_t written_ns;         /* when that was written */
    GArray *tracer_spans;        /* struct span: the tracer's private memory, sorted */
    struct memory_totals tracer; /* at the last snapshot, plus the spans added since */
    struct memory_totals rings;  /* their part of it, at that snapshot */
};

/* Returns false unless it is a range of whole pages. */
bool monitor_add_tracer_span(struct monitor *monitor, uint64_t address, uint64_t size);

/* Does whatever is due. Called between rounds. */
void monitor_step(struct image *image);

/* `label` may be NULL. */
void monitor_snapshot(struct image *image, enum trace_snapshot_kind kind, const char *label);

/* Takes a peak snapshot if the resident size is above the last one's. */
void monitor_catch_peak(struct image *image);

/* The program's totals now, less an estimate of the tracer's. */
bool monitor_totals(struct image *image, struct memory_totals *totals);

#endif
