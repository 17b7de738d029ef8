/* Names for generated code, from the perf-PID.map file that a runtime writes.
 *
 * An address is named as soon as the file covers it, so it gets the method that was there when it
 * was first seen, even if the runtime reuses the address later. The file is untrusted: it is read
 * only if it is a regular file of the process's user or root, written since the process started. */
#ifndef PRELOAD_RECORDER_PERF_MAP_H
#define PRELOAD_RECORDER_PERF_MAP_H

#include <stdint.h>
#include <sys/types.h>

struct perf_map;

typedef void perf_map_found(void *context, uint32_t frame, const char *name);

/* Learns where the file would be. Call it while the process lives; the rest work after its end. */
struct perf_map *perf_map_new(pid_t pid, perf_map_found *found, void *context);
void perf_map_free(struct perf_map *map);

/* Asks for the name of a frame. `found` is called at most once for it, now or from a later
 * perf_map_update(). */
void perf_map_request(struct perf_map *map, uint32_t frame, uint64_t return_address);

/* Looks again for the names that are still missing. Accepts NULL. */
void perf_map_update(struct perf_map *map);

#endif
