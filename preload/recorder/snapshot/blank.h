/* Resident pages that hold only zeros, as if nothing had ever been stored there. A sample of pages
 * is read, and only that one fact about each is kept. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_BLANK_H
#define PRELOAD_RECORDER_SNAPSHOT_BLANK_H

#include "preload/recorder/snapshot/snapshot.h"

/* Reads the page at `address` into `page`. */
enum trace_contents page_contents(const struct proc *proc, uint64_t address, uint8_t *page);

/* A new array of struct trace_blank_page, from the process's private anonymous memory. It is empty
 * for a small process. Any thread may call this. */
GArray *blank_read(const struct proc *proc, const struct snapshot *snapshot);

#endif
