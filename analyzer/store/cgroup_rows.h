/* The rows that describe a recording's cgroup. */
#ifndef ANALYZER_STORE_CGROUP_ROWS_H
#define ANALYZER_STORE_CGROUP_ROWS_H

#include "analyzer/store/rows.h"

/* For each record that trace_is_of_cgroup, in order. `last_ns` starts at 0, and keeps the time of
 * the last sample or kill. */
void write_cgroup_record(struct rows *rows, const struct trace_record *record, uint64_t *last_ns);

#endif
