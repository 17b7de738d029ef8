#include "analyzer/page/part.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/export/gzip.h"
#include "analyzer/query/stack.h"
#include "common/base/text.h"

enum { LONGEST_TEXT = 400 };

struct column {
    GString *values;
    bool is_address, is_stack_id;
    int64_t previous;
};

struct part *part_new(void)
{
    struct part *part = g_new0(struct part, 1);

    part->json = g_string_new("{");
    part->stack_ids = g_array_new(FALSE, FALSE, sizeof(int64_t));
    return part;
}

void part_free(struct part *part)
{
    if (part == NULL)
        return;
    g_string_free(part->json, TRUE);
    g_array_unref(part->stack_ids);
    g_free(part->packed);
    g_free(part);
}

/* A name keeps its method before its template arguments, and a checksum keeps two names apart. */
json_t *page_text(const char *text)
{
    if (text == NULL || strlen(text) <= LONGEST_TEXT) {
        g_autofree char *safe = text != NULL ? text_for_terminal(text) : NULL;
        return json_text(safe);
    }
    g_autofree char *brief = brief_function(text), *shortened = text_shortened(brief, LONGEST_TEXT);
    g_autofree char *shown = g_strdup_printf("%s [%08x]", shortened, g_str_hash(text));
    return json_text(shown);
}

static void append_value(GString *out, json_t *value)
{
    g_autofree char *text = json_to_text(value, JSON_COMPACT | JSON_ENCODE_ANY);

    g_string_append(out, text);
    json_decref(value);
}

static void begin_member(struct part *part, const char *name)
{
    g_string_append_printf(part->json, "%s\"%s\":", part->json->len > 1 ? "," : "", name);
}

void part_add_value(struct part *part, const char *name, json_t *value)
{
    begin_member(part, name);
    append_value(part->json, value != NULL ? value : json_null());
}

void part_add_elements(struct part *part, const char *name, const char *elements, size_t length)
{
    begin_member(part, name);
    g_string_append_c(part->json, '[');
    if (length > 0)
        g_string_append_len(part->json, elements + 1, (gssize)length - 1);
    g_string_append_c(part->json, ']');
}

static void append_integer(struct part *part, struct column *column, int64_t value)
{
    char digits[24];

    if (column->is_stack_id && value != column->previous)
        g_array_append_val(part->stack_ids, value);
    snprintf(digits, sizeof digits, "%" PRId64,
             column->is_address ? value - column->previous : value);
    g_string_append(column->values, digits);
    column->previous = value;
}

static void append_cell(struct part *part, struct column *column, sqlite3_stmt *row, int index)
{
    if (column->values->len > 0)
        g_string_append_c(column->values, ',');
    switch (sqlite3_column_type(row, index)) {
    case SQLITE_INTEGER:
        append_integer(part, column, sqlite3_column_int64(row, index));
        break;
    case SQLITE_FLOAT: /* total(), which is sum() without the error on overflow */
        g_string_append_printf(column->values, "%.0f", sqlite3_column_double(row, index));
        break;
    default:
        append_value(column->values, page_text((const char *)sqlite3_column_text(row, index)));
    }
}

size_t part_add_query(struct part *part, sqlite3 *db, const char *name,
                      const struct parameter *parameters, GError **error)
{
    g_autofree char *query = g_strconcat("page/", name, NULL);
    g_autoptr(sqlite3_stmt) statement = statement_prepare(db, SQL(query), parameters, error);
    int count = sqlite3_column_count(statement);
    g_autofree struct column *columns = g_new0(struct column, count);
    size_t rows = 0;

    for (int i = 0; i < count; i++) {
        columns[i].values = g_string_new(NULL);
        columns[i].is_address = strcmp(sqlite3_column_name(statement, i), "address") == 0;
        columns[i].is_stack_id = strcmp(sqlite3_column_name(statement, i), "stack_id") == 0;
    }
    for (; statement_step(statement, error); rows++) {
        for (int i = 0; i < count; i++)
            append_cell(part, &columns[i], statement, i);
    }

    begin_member(part, name);
    g_string_append_c(part->json, '{');
    for (int i = 0; i < count; i++) {
        g_string_append_printf(part->json, "%s\"%s\":[%s]", i > 0 ? "," : "",
                               sqlite3_column_name(statement, i), columns[i].values->str);
        g_string_free(columns[i].values, TRUE);
    }
    g_string_append_c(part->json, '}');
    return rows;
}

size_t part_pack(struct part *part)
{
    g_string_append_c(part->json, '}');

    g_autoptr(GString) zipped = gzip(part->json);
    part->packed = g_base64_encode((const guchar *)zipped->str, zipped->len);
    return strlen(part->packed);
}
