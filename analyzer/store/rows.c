#include "analyzer/store/rows.h"

#include "common/base/text.h"

enum { BATCH_ROWS = 64 };

struct batch {
    const char *table;
    size_t number_count, column_count, row_count;
    uint64_t *values; /* a text's is its offset in `texts` */
    GString *texts;
    sqlite3_stmt *insert_all, *insert_one;
};

struct rows {
    sqlite3 *db;
    GHashTable *batches;
    struct batch *latest;
    char *failure;
};

static void batch_free(void *data)
{
    struct batch *batch = data;
    sqlite3_finalize(batch->insert_all);
    sqlite3_finalize(batch->insert_one);
    g_string_free(batch->texts, TRUE);
    g_free(batch->values);
    g_free(batch);
}

struct rows *rows_new(sqlite3 *db)
{
    struct rows *rows = g_new0(struct rows, 1);
    rows->db = db;
    rows->batches = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, batch_free);
    return rows;
}

void rows_free(struct rows *rows)
{
    g_hash_table_unref(rows->batches);
    g_free(rows->failure);
    g_free(rows);
}

const char *rows_failure(const struct rows *rows)
{
    return rows->failure;
}

static sqlite3_stmt *prepare(sqlite3 *db, const struct batch *batch, size_t row_count)
{
    /* OR FAIL spares SQLite a journal for undoing half a statement. */
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "INSERT OR FAIL INTO %s VALUES", batch->table);
    for (size_t row = 0; row < row_count; row++) {
        g_string_append(sql, row > 0 ? ",(?" : "(?");
        for (size_t column = 1; column < batch->column_count; column++)
            g_string_append(sql, ",?");
        g_string_append_c(sql, ')');
    }
    sqlite3_stmt *statement = NULL;
    sqlite3_prepare_v2(db, sql->str, -1, &statement, NULL);
    return statement;
}

static void bind_rows(sqlite3_stmt *statement, const struct batch *batch, size_t first_row,
                      size_t row_count)
{
    const uint64_t *value = &batch->values[first_row * batch->column_count];
    int parameter = 1;
    for (size_t row = 0; row < row_count; row++) {
        for (size_t column = 0; column < batch->column_count; column++, value++, parameter++) {
            if (*value == UNKNOWN)
                sqlite3_bind_null(statement, parameter);
            else if (column < batch->number_count)
                sqlite3_bind_int64(statement, parameter, MIN(*value, INT64_MAX));
            else
                sqlite3_bind_text(statement, parameter, batch->texts->str + *value, -1,
                                  SQLITE_STATIC);
        }
    }
}

static void write_batch(struct rows *rows, struct batch *batch)
{
    size_t step = batch->row_count == BATCH_ROWS ? BATCH_ROWS : 1;
    sqlite3_stmt **statement = step == BATCH_ROWS ? &batch->insert_all : &batch->insert_one;
    for (size_t row = 0; row < batch->row_count && rows->failure == NULL; row += step) {
        if (*statement == NULL)
            *statement = prepare(rows->db, batch, step);
        if (*statement != NULL)
            bind_rows(*statement, batch, row, step);
        if (*statement == NULL || sqlite3_step(*statement) != SQLITE_DONE)
            rows->failure = g_strdup(sqlite3_errmsg(rows->db));
        sqlite3_reset(*statement);
    }
    batch->row_count = 0;
    g_string_truncate(batch->texts, 0);
}

static struct batch *find_batch(struct rows *rows, const char *table, size_t number_count,
                                size_t column_count)
{
    if (rows->latest != NULL && rows->latest->table == table)
        return rows->latest;
    struct batch *batch = g_hash_table_lookup(rows->batches, table);
    if (batch == NULL) {
        batch = g_new(struct batch, 1);
        *batch = (struct batch){
            .table = table,
            .number_count = number_count,
            .column_count = column_count,
            .values = g_new(uint64_t, BATCH_ROWS * column_count),
            .texts = g_string_new(NULL),
        };
        g_hash_table_insert(rows->batches, (char *)table, batch);
    }
    g_assert(batch->number_count == number_count && batch->column_count == column_count);
    return rows->latest = batch;
}

static uint64_t add_text(GString *texts, const char *text)
{
    if (text == NULL)
        return UNKNOWN;
    uint64_t offset = texts->len;
    g_autofree char *repaired = g_utf8_validate(text, -1, NULL) ? NULL : text_to_utf8(text);
    g_string_append(texts, repaired != NULL ? repaired : text);
    g_string_append_c(texts, '\0');
    return offset;
}

void rows_add(struct rows *rows, const char *table, const uint64_t *numbers, size_t number_count,
              const char *const *texts, size_t text_count)
{
    struct batch *batch = find_batch(rows, table, number_count, number_count + text_count);
    uint64_t *row = &batch->values[batch->row_count * batch->column_count];
    memcpy(row, numbers, number_count * sizeof *row);
    for (size_t i = 0; i < text_count; i++)
        row[number_count + i] = add_text(batch->texts, texts[i]);
    if (++batch->row_count == BATCH_ROWS)
        write_batch(rows, batch);
}

void rows_flush(struct rows *rows)
{
    GHashTableIter iterator;
    void *batch;
    g_hash_table_iter_init(&iterator, rows->batches);
    while (g_hash_table_iter_next(&iterator, NULL, &batch))
        write_batch(rows, batch);
}
