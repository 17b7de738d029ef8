/* What a pointer scan must know of a process from its events: its blocks, and which mappings are
 * the allocator's or stacks. Kept only under --holders. */
#ifndef PRELOAD_RECORDER_SERVE_LIVE_HEAP_H
#define PRELOAD_RECORDER_SERVE_LIVE_HEAP_H

#include "common/scan/scan.h"

struct live_heap;

struct live_heap *live_heap_new(void);
/* Copies share their blocks until either changes them, so all are changed and freed on one thread.
 * Each takes NULL, and then gives it. */
struct live_heap *live_heap_copy(const struct live_heap *heap);
struct live_heap *live_heap_fork(const struct live_heap *heap);
void live_heap_free(struct live_heap *heap);

void live_heap_apply(struct live_heap *heap, uint32_t thread, struct trace_heap_event event);
void live_heap_map(struct live_heap *heap, enum trace_tag tag, const struct trace_mapping *call);

/* A thread that is being created holds its argument, until this is called with the same token and
 * 0. */
void live_heap_launch(struct live_heap *heap, uint64_t token, uint64_t argument);

uint64_t live_heap_count(const struct live_heap *heap);

/* Appends to the input's blocks, excluded memory, stacks, resizes and pointers. Any thread may call
 * it, on a copy that stays as it is. */
void live_heap_describe(const struct live_heap *heap, struct scan_input *input);

#endif
