/* Totals one process image's mapping calls by stack, and writes _mapping_calls. */
#ifndef ANALYZER_STORE_MAPPING_ROWS_H
#define ANALYZER_STORE_MAPPING_ROWS_H

#include "analyzer/store/rows.h"
#include "common/model/process.h"

/* Release it with g_hash_table_unref. */
GHashTable *mapping_totals_new(void);

/* Applies a record from TRACE_MMAP to TRACE_BRK to `process`, and counts what that changed. */
void mapping_totals_apply(GHashTable *totals, struct process *process,
                          const struct trace_record *record);

void write_mapping_totals(struct rows *rows, uint32_t process, GHashTable *totals);

#endif
