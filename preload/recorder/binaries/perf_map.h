/* Names for generated code, from the perf-PID.map file that a runtime writes.
 *
 * An address is named as soon as the file covers it, so it gets the method that was there when it
 * was first seen, even if the runtime reuses the address later. The file is untrusted: it is read
 * only if it is a regular file of the process's user or root, written since the image started. */
#ifndef PRELOAD_RECORDER_BINARIES_PERF_MAP_H
#define PRELOAD_RECORDER_BINARIES_PERF_MAP_H

#include "common/system/proc.h"
#include "common/trace/writer.h"

struct perf_map;

/* Call it as the image starts; it costs nothing until the first request. `proc` and `writer` must
 * outlive the result. */
struct perf_map *perf_map_new(pid_t pid, const struct proc *proc, struct writer *writer);
void perf_map_free(struct perf_map *map);

/* Writes TRACE_FRAME_NAME for a frame: now, from a later perf_map_update(), or never. */
void perf_map_request(struct perf_map *map, uint32_t frame, uint64_t return_address);

/* Looks again for the names that are still missing. It works after the process has ended. */
void perf_map_update(struct perf_map *map);

#endif
