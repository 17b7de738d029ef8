/* A table with aligned columns, for a terminal. Cells may hold users' text as it is. */
#ifndef COMMON_BASE_TABLE_H
#define COMMON_BASE_TABLE_H

#include <glib.h>

struct table;

/* `alignment` has a letter for each column: 'l' for left, 'r' for right, or 's' for a left column
 * whose cells are shortened when the table is too wide. */
struct table *table_new(const char *alignment);
void table_free(struct table *table);
typedef struct table Table;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* Each takes one string for each column; NULL is an empty cell. A heading is shown dim. */
void table_heading(struct table *table, ...);
void table_row(struct table *table, ...);
/* For tables whose columns are known only when running: the next row is a heading; the next cell.
 */
void table_start_heading(struct table *table);
void table_cell(struct table *table, const char *text);

/* Appends the lines, each after `indent` spaces, fitted to `columns` where 's' columns allow. */
void table_append(const struct table *table, GString *out, size_t indent, size_t columns);
/* The same on standard output, fitted to the terminal. */
void table_print(const struct table *table, size_t indent);
/* Prints the rows so far and forgets them. Later rows have columns at least as wide. */
void table_flush(struct table *table);

#endif
