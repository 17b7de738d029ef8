/* Stacks share their outer parts, and frames recur in many, so each of either is fetched once.
 * schema/tables.sql says how they are stored. */
#include "analyzer/query/stack_reader.h"

#include <stdlib.h>
#include <string.h>

/* The columns of stacks/part and stacks/frame. */
enum { SITE_FRAME, FIRST_ID, FIRST_START, NEXT_ID, NEXT_START, FRAME_IDS };
enum { FUNCTION, SYMBOL, SOURCE, ROLE, MODULE, LINE, MODULE_ID, OFFSET, INLINED, NAMED };

/* Bounds the walk in a database whose parts were made to form a loop. */
enum { MOST_FRAMES = 1 << 16 };

struct place {
    int64_t part, start;
};

struct stack_part {
    int64_t site_frame;
    struct place first, next;
    const char *frame_ids;
    int64_t length;
};

struct stack_reader {
    sqlite3_stmt *part_query, *frame_query;
    GHashTable *parts, *known_frames; /* by id */
    GStringChunk *strings;
    GArray *frames;
};

struct stack_reader *stack_reader_new(sqlite3 *db, GError **error)
{
    struct stack_reader *reader = g_new0(struct stack_reader, 1);
    reader->part_query = statement_prepare(db, SQL("stacks/part"), BIND(bind_int(":id", 0)), error);
    reader->frame_query =
        statement_prepare(db, SQL("stacks/frame"), BIND(bind_int(":id", 0)), error);
    reader->parts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    reader->known_frames = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    reader->strings = g_string_chunk_new(4096);
    reader->frames = g_array_new(false, false, sizeof(struct stack_frame));
    return reader;
}

void stack_reader_free(struct stack_reader *reader)
{
    sqlite3_finalize(reader->part_query);
    sqlite3_finalize(reader->frame_query);
    g_hash_table_unref(reader->parts);
    g_hash_table_unref(reader->known_frames);
    g_string_chunk_free(reader->strings);
    g_array_unref(reader->frames);
    g_free(reader);
}

static bool fetch(sqlite3_stmt *query, int64_t id, GError **error)
{
    sqlite3_reset(query);
    sqlite3_bind_int64(query, 1, id);
    return statement_step(query, error);
}

static const char *text_at(struct stack_reader *reader, sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text != NULL ? g_string_chunk_insert_const(reader->strings, text) : "";
}

static const struct stack_part *find_part(struct stack_reader *reader, int64_t id, GError **error)
{
    struct stack_part *part = g_hash_table_lookup(reader->parts, GSIZE_TO_POINTER(id));
    sqlite3_stmt *row = reader->part_query;

    if (part != NULL || !fetch(row, id, error))
        return part;
    part = g_new(struct stack_part, 1);
    *part = (struct stack_part){
        .site_frame = sqlite3_column_int64(row, SITE_FRAME),
        .first = {sqlite3_column_int64(row, FIRST_ID), sqlite3_column_int64(row, FIRST_START)},
        .next = {sqlite3_column_int64(row, NEXT_ID), sqlite3_column_int64(row, NEXT_START)},
        .frame_ids = text_at(reader, row, FRAME_IDS),
    };
    part->length = (int64_t)strlen(part->frame_ids);
    g_hash_table_insert(reader->parts, GSIZE_TO_POINTER(id), part);
    return part;
}

static const struct stack_frame *find_frame(struct stack_reader *reader, int64_t id, GError **error)
{
    struct stack_frame *frame = g_hash_table_lookup(reader->known_frames, GSIZE_TO_POINTER(id));
    sqlite3_stmt *row = reader->frame_query;

    if (frame != NULL || !fetch(row, id, error))
        return frame;
    frame = g_new(struct stack_frame, 1);
    *frame = (struct stack_frame){
        .id = id,
        .function = text_at(reader, row, FUNCTION),
        .symbol = text_at(reader, row, SYMBOL),
        .file = text_at(reader, row, SOURCE),
        .role = text_at(reader, row, ROLE),
        .module = text_at(reader, row, MODULE),
        .line = sqlite3_column_int64(row, LINE),
        .module_id = sqlite3_column_int64(row, MODULE_ID),
        .module_offset = sqlite3_column_int64(row, OFFSET),
        .inlined = sqlite3_column_int(row, INLINED),
        .named = sqlite3_column_int(row, NAMED),
    };
    frame->in_program = strcmp(frame->role, "program") == 0;
    frame->in_system = strcmp(frame->role, "libc") == 0 || strcmp(frame->role, "loader") == 0;
    g_hash_table_insert(reader->known_frames, GSIZE_TO_POINTER(id), frame);
    return frame;
}

static void append_frames(struct stack_reader *reader, struct place at, GError **error)
{
    for (int steps = 0; at.part != 0 && steps < MOST_FRAMES; steps++) {
        const struct stack_part *part = find_part(reader, at.part, error);
        if (part == NULL)
            return;
        char *next = (char *)part->frame_ids + CLAMP(at.start - 1, 0, part->length);
        while (*next == ',') {
            const struct stack_frame *frame =
                find_frame(reader, strtoll(next + 1, &next, 10), error);
            if (frame != NULL)
                g_array_append_vals(reader->frames, frame, 1);
        }
        at = part->next;
    }
}

struct stack stack_reader_read(struct stack_reader *reader, int64_t stack_id, GError **error)
{
    const struct stack_part *head =
        reader->frame_query != NULL ? find_part(reader, stack_id, error) : NULL;
    if (head == NULL)
        return (struct stack){0};

    g_array_set_size(reader->frames, 0);
    append_frames(reader, head->first, error);
    struct stack stack = {(const void *)reader->frames->data, reader->frames->len, 0};
    const struct stack_frame *site = find_frame(reader, head->site_frame, error);

    /* Names are interned, so equal ones have one address. */
    while (site != NULL && stack.site < stack.count &&
           stack.frames[stack.site].function != site->function)
        stack.site++;
    if (stack.site == stack.count)
        stack.site = 0;
    return stack;
}
