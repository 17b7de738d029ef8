#include "common/base/table.h"

#include <stdio.h>
#include <string.h>

#include "common/base/terminal.h"
#include "common/base/text.h"

enum { GAP = 2, NARROWEST_SHORTENED = 20 };

struct table {
    char *alignment;
    size_t column_count;
    size_t *least_widths; /* of the rows already flushed */
    GPtrArray *cells;     /* safe text, row by row */
    GHashTable *headings; /* the numbers of the rows that are headings */
};

struct table *table_new(const char *alignment)
{
    struct table *table = g_new(struct table, 1);
    table->alignment = g_strdup(alignment);
    table->column_count = strlen(alignment);
    table->least_widths = g_new0(size_t, table->column_count);
    table->cells = g_ptr_array_new_with_free_func(g_free);
    table->headings = g_hash_table_new(NULL, NULL);
    return table;
}

void table_free(struct table *table)
{
    if (table == NULL)
        return;
    g_free(table->alignment);
    g_free(table->least_widths);
    g_ptr_array_unref(table->cells);
    g_hash_table_unref(table->headings);
    g_free(table);
}

void table_cell(struct table *table, const char *text)
{
    g_ptr_array_add(table->cells, text_for_terminal(text));
}

static void add_cells(struct table *table, va_list cells)
{
    for (size_t column = 0; column < table->column_count; column++)
        table_cell(table, va_arg(cells, const char *));
}

void table_start_heading(struct table *table)
{
    g_hash_table_add(table->headings, GSIZE_TO_POINTER(table->cells->len / table->column_count));
}

void table_heading(struct table *table, ...)
{
    va_list cells;
    table_start_heading(table);
    va_start(cells, table);
    add_cells(table, cells);
    va_end(cells);
}

void table_row(struct table *table, ...)
{
    va_list cells;
    va_start(cells, table);
    add_cells(table, cells);
    va_end(cells);
}

static size_t *measure_columns(const struct table *table, size_t indent, size_t columns)
{
    size_t *widths = g_new0(size_t, table->column_count);
    size_t total = indent + GAP * (table->column_count - 1);

    for (size_t i = 0; i < table->cells->len; i++) {
        size_t column = i % table->column_count;
        size_t width = MAX(text_width(table->cells->pdata[i]), table->least_widths[column]);
        if (width > widths[column]) {
            total += width - widths[column];
            widths[column] = width;
        }
    }
    for (; total > columns; total--) {
        size_t *widest = NULL;
        for (size_t column = 0; column < table->column_count; column++) {
            if (table->alignment[column] == 's' && (widest == NULL || widths[column] > *widest))
                widest = &widths[column];
        }
        if (widest == NULL || *widest <= NARROWEST_SHORTENED)
            break;
        --*widest;
    }
    return widths;
}

static void append_cells(const struct table *table, size_t row, const size_t *widths, GString *out)
{
    size_t owed = 0; /* spaces are written only before text, so that no line ends in one */

    for (size_t column = 0; column < table->column_count; column++) {
        const char *whole = table->cells->pdata[row * table->column_count + column];
        g_autofree char *cell = text_shortened(whole, widths[column]);
        size_t padding = widths[column] - text_width(cell);
        bool right = table->alignment[column] == 'r';

        owed += right ? padding : 0;
        if (*cell != '\0') {
            g_string_append_printf(out, "%*s%s", (int)owed, "", cell);
            owed = 0;
        }
        owed += (right ? 0 : padding) + GAP;
    }
}

static void append_row(const struct table *table, size_t row, const size_t *widths, size_t indent,
                       GString *out)
{
    bool heading = g_hash_table_contains(table->headings, GSIZE_TO_POINTER(row));
    g_string_append_printf(out, "%*s%s", (int)indent, "", heading ? style(STYLE_DIM) : "");
    append_cells(table, row, widths, out);
    g_string_append_printf(out, "%s\n", heading ? style(STYLE_RESET) : "");
}

void table_append(const struct table *table, GString *out, size_t indent, size_t columns)
{
    g_autofree size_t *widths = measure_columns(table, indent, columns);

    for (size_t row = 0; row < table->cells->len / table->column_count; row++)
        append_row(table, row, widths, indent, out);
}

/* Line by line, since one wide cell pads every row. Returns the widths used. */
static size_t *print_rows(const struct table *table, size_t indent)
{
    size_t *widths = measure_columns(table, indent, terminal_columns());
    g_autoptr(GString) line = g_string_new(NULL);

    for (size_t row = 0; row < table->cells->len / table->column_count; row++) {
        append_row(table, row, widths, indent, g_string_truncate(line, 0));
        fputs(line->str, stdout);
    }
    return widths;
}

void table_print(const struct table *table, size_t indent)
{
    g_free(print_rows(table, indent));
}

void table_flush(struct table *table)
{
    size_t *widths = print_rows(table, 0);
    g_free(table->least_widths);
    table->least_widths = widths;
    g_ptr_array_set_size(table->cells, 0);
    g_hash_table_remove_all(table->headings);
}
