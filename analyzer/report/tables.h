/* The tables of the text report. Each appends a blank line and its table, fitted to `columns`, or
 * nothing if it has no rows. */
#ifndef ANALYZER_REPORT_TABLES_H
#define ANALYZER_REPORT_TABLES_H

#include "analyzer/query/json.h"

/* Not a table: the PSS of all processes together, where there are several. */
void append_tree_total(GString *out, const json_t *report, size_t columns);
/* The totals, the ledger and the histogram of holes. */
void append_memory_tables(GString *out, const json_t *report, size_t columns);
/* Call sites, failures, pools and other processes. */
void append_site_tables(GString *out, const json_t *report, size_t columns);

#endif
