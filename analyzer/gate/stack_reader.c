#include "analyzer/gate/stack_reader.h"

struct stack_reader {
    sqlite3_stmt *statement;
    GStringChunk *strings;
    GArray *frames;
};

enum column { FUNCTION, SYMBOL, SOURCE, MODULE, LINE, INLINED, NAMED, PROGRAM, SYSTEM, SITE };

struct stack_reader *stack_reader_new(sqlite3 *db, GError **error)
{
    struct stack_reader *reader = g_new0(struct stack_reader, 1);
    reader->statement = query_prepare(
        db,
        "SELECT function, symbol, file, (SELECT path FROM modules m WHERE m.module_id = "
        "f.module_id), line, inlined, named, role = 'program', role IN ('libc', 'loader'),"
        " function = (SELECT function FROM stacks WHERE stack_id = ?1)"
        " FROM frames f WHERE stack_id = ?1 ORDER BY depth",
        NULL, error);
    reader->strings = g_string_chunk_new(1 << 16);
    reader->frames = g_array_new(false, false, sizeof(struct stack_frame));
    return reader;
}

void stack_reader_free(struct stack_reader *reader)
{
    sqlite3_finalize(reader->statement);
    g_string_chunk_free(reader->strings);
    g_array_unref(reader->frames);
    g_free(reader);
}

static const char *text_at(struct stack_reader *reader, enum column column)
{
    const char *text = (const char *)sqlite3_column_text(reader->statement, column);
    return text != NULL ? g_string_chunk_insert_const(reader->strings, text) : "";
}

struct stack stack_reader_read(struct stack_reader *reader, int64_t stack_id, GError **error)
{
    sqlite3_stmt *row = reader->statement;
    struct stack stack = {0};
    bool found_site = false;
    if (row == NULL)
        return stack;

    g_array_set_size(reader->frames, 0);
    sqlite3_reset(row);
    sqlite3_bind_int64(row, 1, stack_id);
    while (query_step(row, error)) {
        struct stack_frame frame = {
            .function = text_at(reader, FUNCTION),
            .symbol = text_at(reader, SYMBOL),
            .file = text_at(reader, SOURCE),
            .module = text_at(reader, MODULE),
            .line = sqlite3_column_int(row, LINE),
            .inlined = sqlite3_column_int(row, INLINED),
            .named = sqlite3_column_int(row, NAMED),
            .in_program = sqlite3_column_int(row, PROGRAM),
            .in_system = sqlite3_column_int(row, SYSTEM),
        };
        if (!found_site && sqlite3_column_int(row, SITE)) {
            found_site = true;
            stack.site = reader->frames->len;
        }
        g_array_append_val(reader->frames, frame);
    }
    stack.frames = (const struct stack_frame *)reader->frames->data;
    stack.count = reader->frames->len;
    return stack;
}
