/* What the recorder read beside a process's latest snapshot: the memory that a lock or a descriptor
 * keeps in RAM, blank pages, and how busy it has been. */
#ifndef COMMON_MODEL_HELD_H
#define COMMON_MODEL_HELD_H

#include <glib.h>

#include "common/trace/records.h"

struct held {
    GArray *locked;   /* struct trace_locked, lowest first */
    GArray *files;    /* struct trace_memory_files */
    GArray *blank;    /* struct trace_blank_page */
    uint64_t busy_ns; /* or UNKNOWN */
    bool complete;    /* their snapshot has come, so any further record is of the next one */
};

void held_init(struct held *held);
void held_clear(struct held *held);

/* Takes any record of the process. */
void held_apply(struct held *held, const struct trace_record *record);

#endif
