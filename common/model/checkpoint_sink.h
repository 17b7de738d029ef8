/* Where a part of the model saves its state: as the rows that schema/checkpoint.h lists. */
#ifndef COMMON_MODEL_CHECKPOINT_SINK_H
#define COMMON_MODEL_CHECKPOINT_SINK_H

#include <stdint.h>

#include "schema/checkpoint.h"

struct checkpoint_sink {
    /* `text` may be NULL. */
    void (*row)(void *data, enum checkpoint_part part, const char *text, const uint64_t *values);
    void *data;
};

#define SAVE_ROW(sink, part, text, ...) \
    (sink)->row((sink)->data, part, text, (const uint64_t[]){__VA_ARGS__})

#endif
