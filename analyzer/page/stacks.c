#include "analyzer/page/stacks.h"

#include "analyzer/query/stack.h"

enum {
    INNER_FRAMES = 64,
    OUTER_FRAMES = 32,
    MOST_FRAMES_READ = 1500000, /* bounds the time taken */
};

struct stack_table {
    json_t *frames, *stacks;
    json_t *frame_numbers;  /* a frame's key to its index in `frames` */
    GArray *frames_by_then; /* of size_t: how many frames there were after each stack */
    size_t frames_read;
};

/* Takes the reference to `frame`. */
static json_t *add_frame(struct stack_table *table, const char *key, json_t *frame)
{
    json_t *number = json_integer((json_int_t)json_array_size(table->frames));

    json_object_set_new_nocheck(table->frame_numbers, key, number);
    json_array_append_new(table->frames, frame);
    return number;
}

/* A frame is built only the first time that it is seen, as most recur in many stacks. */
static json_t *frame_number(struct stack_table *table, const struct stack_frame *frame)
{
    char key[24];

    g_snprintf(key, sizeof key, "%" G_GINT64_FORMAT, frame->id);
    json_t *number = json_object_get(table->frame_numbers, key);
    if (number != NULL)
        return number;
    g_autoptr(json_t) row = frame_to_json(frame);
    g_autofree char *location = frame_location(row);
    return add_frame(table, key,
                     json_pack("[oois]", page_text(frame->function), page_text(location),
                               frame->inlined, frame->role));
}

static json_t *omission_number(struct stack_table *table, size_t count)
{
    g_autofree char *text = g_strdup_printf("(%zu frames left out)", count);
    json_t *number = json_object_get(table->frame_numbers, text);

    return number != NULL ? number
                          : add_frame(table, text, json_pack("[ssis]", text, "", 0, "omitted"));
}

static void add_stack(struct stack_table *table, int64_t stack_id, struct stack read)
{
    size_t depth = read.count, site = read.site;
    json_t *stack = json_pack("[II]", (json_int_t)stack_id, (json_int_t)site);
    for (size_t i = 0; i < depth; i++) {
        if (i == site + INNER_FRAMES && depth - i > OUTER_FRAMES + 1) {
            json_array_append(stack, omission_number(table, depth - OUTER_FRAMES - i));
            i = depth - OUTER_FRAMES;
        }
        json_array_append(stack, frame_number(table, &read.frames[i]));
    }
    json_array_append_new(table->stacks, stack);

    size_t frame_count = json_array_size(table->frames);
    g_array_append_val(table->frames_by_then, frame_count);
    table->frames_read += depth;
}

static json_t *first_of(const json_t *array, size_t count)
{
    json_t *first = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append(first, json_array_get(array, i));
    return first;
}

static struct part *pack_what_fits(const struct stack_table *table, size_t most_bytes)
{
    for (size_t count = json_array_size(table->stacks);; count = count * 2 / 3) {
        size_t frames = count > 0 ? g_array_index(table->frames_by_then, size_t, count - 1) : 0;
        struct part *part = part_new();

        part_add_value(part, "frames", first_of(table->frames, frames));
        part_add_value(part, "stacks", first_of(table->stacks, count));
        if (part_pack(part) <= most_bytes || count == 0)
            return part;
        part_free(part);
    }
}

struct part *stacks_part(sqlite3 *db, const GArray *stack_ids, size_t most_bytes, GError **error)
{
    g_autoptr(json_t) frames = json_array(), stacks = json_array(), numbers = json_object();
    g_autoptr(GArray) frames_by_then = g_array_new(FALSE, FALSE, sizeof(size_t));
    g_autoptr(GHashTable) seen = g_hash_table_new(g_int64_hash, g_int64_equal);
    struct stack_table table = {frames, stacks, numbers, frames_by_then, 0};
    g_autoptr(StackReader) reader = stack_reader_new(db, error);

    for (size_t i = 0; i < stack_ids->len && table.frames_read < MOST_FRAMES_READ; i++) {
        int64_t *stack_id = &g_array_index(stack_ids, int64_t, i);
        if (g_hash_table_add(seen, stack_id))
            add_stack(&table, *stack_id, stack_reader_read_mixed(reader, *stack_id, error));
    }
    return pack_what_fits(&table, most_bytes);
}
