/* Decodes runs of heap records, which are nearly all of a trace. Private to the reader. */
#ifndef COMMON_TRACE_HEAP_DECODER_H
#define COMMON_TRACE_HEAP_DECODER_H

#include "common/trace/fields.h"

struct heap_decoder {
    struct fields records, addresses; /* the rest of the current chunk's two sections */
    uint64_t address;                 /* the last one taken */
    uint64_t time_ns;
    struct trace_heap_event events[HEAP_BATCH_EVENTS];
};

/* Takes heap records and TRACE_TIME until the batch is full or something else comes, and returns
 * how many `events` that gave. A bad record ends the batch and sets `records.fault`. */
size_t heap_decode(struct heap_decoder *decoder, uint32_t last_stack);

#endif
