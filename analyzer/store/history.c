#include "analyzer/store/history.h"

#include "schema/trace_codec.h"

struct section {
    uint64_t key;
    GString *packed;
};

void history_init(struct history *history, struct rows *rows, const char *table, size_t field_count,
                  uint32_t process)
{
    *history = (struct history){
        .rows = rows,
        .table = table,
        .field_count = field_count,
        .process = process,
        .old = g_array_new(FALSE, FALSE, sizeof(struct section)),
        .new = g_array_new(FALSE, FALSE, sizeof(struct section)),
    };
}

void history_close(struct history *history)
{
    history_end_snapshot(history);
    g_array_unref(history->old);
    g_array_unref(history->new);
}

static struct section *old_section(const struct history *history)
{
    return &g_array_index(history->old, struct section, history->old_index);
}

static GString *new_section(struct history *history)
{
    GArray *new = history->new;
    if (new->len == 0 || g_array_index(new, struct section, new->len - 1).key != history->new_key) {
        g_array_append_vals(new, &(struct section){history->new_key, g_string_new(NULL)}, 1);
        history->new_address = 0;
    }
    return g_array_index(new, struct section, new->len - 1).packed;
}

/* An address is packed as its distance from the one before, and UNKNOWN wraps round to 0. */
static void pack(struct history *history, uint64_t since, const uint64_t *fields)
{
    GString *section = new_section(history);
    uint8_t packed[(HISTORY_MAX_FIELDS + 1) * TRACE_MAX_VARINT_BYTES];
    uint8_t *out = trace_put_varint(packed, since);
    out = trace_put_varint(out, fields[0] - history->new_address);
    for (size_t i = 1; i < history->field_count; i++)
        out = trace_put_varint(out, fields[i] + 1);
    g_string_append_len(section, (const char *)packed, out - packed);
    history->new_address = fields[0];
}

static void unpack(struct history *history)
{
    const GString *section = old_section(history)->packed;
    const uint8_t *start = (const uint8_t *)section->str, *end = start + section->len;
    struct history_item *item = &history->old_item;
    const uint8_t *in = trace_get_varint(start + history->old_offset, end, &item->since);
    for (size_t i = 0; i < history->field_count && in != NULL; i++) {
        uint64_t value = 0;
        in = trace_get_varint(in, end, &value);
        item->fields[i] = i == 0 ? item->fields[0] + value : value - 1;
    }
    history->old_offset = in - start;
}

static void open_old_section(struct history *history, size_t index)
{
    history->old_index = index;
    history->old_offset = history->old_item.fields[0] = 0;
    history->has_old_item = index < history->old->len;
}

/* A section is not read until it is needed, since most are repeated whole. */
static const struct history_item *old_item(struct history *history)
{
    if (history->old_offset == 0)
        unpack(history);
    return &history->old_item;
}

static void unpack_next(struct history *history)
{
    if (history->old_offset < old_section(history)->packed->len) {
        unpack(history);
    } else {
        g_string_free(old_section(history)->packed, TRUE);
        open_old_section(history, history->old_index + 1);
    }
}

static void retire_old_item(struct history *history)
{
    uint64_t row[HISTORY_MAX_FIELDS + 2] = {lifetime_row(history->process, history->row_count++),
                                            old_item(history)->since};
    memcpy(&row[2], history->old_item.fields, history->field_count * sizeof *row);
    rows_add(history->rows, history->table, row, history->field_count + 2, NO_TEXTS);
    unpack_next(history);
}

static int compare_old_item(struct history *history, const uint64_t *fields)
{
    if (!history->has_old_item)
        return 1;
    const uint64_t *old = old_item(history)->fields;
    for (size_t i = 0; i < history->field_count; i++) {
        if (old[i] != fields[i])
            return old[i] < fields[i] ? -1 : 1;
    }
    return 0;
}

void history_add(struct history *history, uint32_t snapshot, const uint64_t *fields)
{
    int order;
    while ((order = compare_old_item(history, fields)) < 0)
        retire_old_item(history);
    pack(history, order == 0 ? history->old_item.since : snapshot, fields);
    if (order == 0)
        unpack_next(history);
}

void history_section(struct history *history, uint64_t key, bool repeated)
{
    history->new_key = key;
    while (repeated && history->has_old_item && old_section(history)->key < key)
        retire_old_item(history);
    if (repeated && history->has_old_item && old_section(history)->key == key) {
        g_array_append_vals(history->new, old_section(history), 1);
        open_old_section(history, history->old_index + 1);
    }
}

uint64_t history_end_snapshot(struct history *history)
{
    while (history->has_old_item)
        retire_old_item(history);
    GArray *spent = g_array_set_size(history->old, 0);
    history->old = history->new;
    history->new = spent;
    history->new_key = 0;
    open_old_section(history, 0);
    return lifetime_row(history->process, history->row_count);
}
