/* Sums up a heap of slabs for a snapshot. */
#ifndef PRELOAD_RECORDER_HEAPS_SLAB_STATE_H
#define PRELOAD_RECORDER_HEAPS_SLAB_STATE_H

#include "preload/recorder/heaps/slabs.h"

/* The heap is sorted. Free the result with slab_state_free. */
struct trace_slab_state *slab_state_new(const struct slab_heap *heap);

#endif
