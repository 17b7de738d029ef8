#include "analyzer/page/stacks.h"

#include "analyzer/query/stack.h"

enum {
    INNER_FRAMES = 64,
    OUTER_FRAMES = 32,
    MOST_FRAMES_READ = 1500000, /* bounds the time taken */
};

struct lengths {
    size_t frames, stacks;
};

/* The two arrays are kept as JSON text, each element after a comma. */
struct stack_table {
    GString *frames, *stacks;
    GHashTable *frame_numbers, *omission_numbers; /* by id, and by count: the index plus one */
    size_t frame_count, frames_read;
    GArray *lengths; /* of the texts: at first, and after each stack */
};

/* Takes the reference to `frame`. */
static size_t add_frame(struct stack_table *table, GHashTable *numbers, int64_t key, json_t *frame)
{
    g_autofree char *text = json_to_text(frame, JSON_COMPACT);

    json_decref(frame);
    g_string_append_printf(table->frames, ",%s", text);
    g_hash_table_insert(numbers, GSIZE_TO_POINTER(key), GSIZE_TO_POINTER(++table->frame_count));
    return table->frame_count - 1;
}

/* A frame is built only the first time that it is seen, as most recur in many stacks. */
static size_t frame_number(struct stack_table *table, const struct stack_frame *frame)
{
    void *known = g_hash_table_lookup(table->frame_numbers, GSIZE_TO_POINTER(frame->id));
    if (known != NULL)
        return GPOINTER_TO_SIZE(known) - 1;
    g_autoptr(json_t) row = frame_to_json(frame);
    g_autofree char *location = frame_location(row);
    return add_frame(table, table->frame_numbers, frame->id,
                     json_pack("[oois]", page_text(frame->label),
                               page_text(frame->language != NULL ? frame->language : location),
                               frame->inlined, frame->role));
}

static size_t omission_number(struct stack_table *table, size_t count)
{
    void *known = g_hash_table_lookup(table->omission_numbers, GSIZE_TO_POINTER(count));
    if (known != NULL)
        return GPOINTER_TO_SIZE(known) - 1;
    g_autofree char *text = g_strdup_printf("(%zu frames left out)", count);
    return add_frame(table, table->omission_numbers, (int64_t)count,
                     json_pack("[ssis]", text, "", 0, "omitted"));
}

static void append_element(GString *out, size_t number)
{
    char digits[24];
    g_string_append_len(out, digits, snprintf(digits, sizeof digits, ",%zu", number));
}

static void add_stack(struct stack_table *table, int64_t stack_id, struct stack read)
{
    size_t depth = read.count, site = read.site;
    g_string_append_printf(table->stacks, ",[%" G_GINT64_FORMAT ",%zu", stack_id, site);
    for (size_t i = 0; i < depth; i++) {
        if (i == site + INNER_FRAMES && depth - i > OUTER_FRAMES + 1) {
            append_element(table->stacks, omission_number(table, depth - OUTER_FRAMES - i));
            i = depth - OUTER_FRAMES;
        }
        append_element(table->stacks, frame_number(table, &read.frames[i]));
    }
    g_string_append_c(table->stacks, ']');
    g_array_append_vals(table->lengths, &(struct lengths){table->frames->len, table->stacks->len},
                        1);
    table->frames_read += depth;
}

static struct part *pack_what_fits(const struct stack_table *table, size_t most_bytes)
{
    for (size_t count = table->lengths->len - 1;; count = count * 2 / 3) {
        struct lengths lengths = g_array_index(table->lengths, struct lengths, count);
        struct part *part = part_new();

        part_add_elements(part, "frames", table->frames->str, lengths.frames);
        part_add_elements(part, "stacks", table->stacks->str, lengths.stacks);
        if (part_pack(part) <= most_bytes || count == 0)
            return part;
        part_free(part);
    }
}

struct part *stacks_part(sqlite3 *db, const GArray *stack_ids, size_t most_bytes, GError **error)
{
    g_autoptr(GString) frames = g_string_new(NULL), stacks = g_string_new(NULL);
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL),
                          omissions = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) lengths =
        g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct lengths)), 1);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_int64_hash, g_int64_equal);
    struct stack_table table = {frames, stacks, numbers, omissions, .lengths = lengths};
    g_autoptr(StackReader) reader = stack_reader_new(db, error);

    for (size_t i = 0; i < stack_ids->len && table.frames_read < MOST_FRAMES_READ; i++) {
        int64_t *stack_id = &g_array_index(stack_ids, int64_t, i);
        if (g_hash_table_add(seen, stack_id))
            add_stack(&table, *stack_id, stack_reader_read_mixed(reader, *stack_id, error));
    }
    return pack_what_fits(&table, most_bytes);
}
