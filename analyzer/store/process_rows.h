/* Writes what is known of a process only when it ends: _processes, _sites, _timeline, _failures
 * and _segments. */
#ifndef ANALYZER_STORE_PROCESS_ROWS_H
#define ANALYZER_STORE_PROCESS_ROWS_H

#include "analyzer/store/rows.h"
#include "common/model/process.h"

/* `end` is NULL if the trace is cut before it. */
void write_process(struct rows *rows, struct process *process, const struct trace_process_end *end,
                   bool complete);

/* For segment_registry.closed; its data is the `rows`. */
void write_segment(void *rows, uint32_t process, const struct segment *segment);

const char *memory_type_name(enum memory_type type);

#endif
