#include "analyzer/store/history.h"

#include "schema/trace_codec.h"

void history_init(struct history *history, struct rows *rows, const char *table, size_t field_count,
                  uint32_t process)
{
    *history = (struct history){
        .rows = rows,
        .table = table,
        .field_count = field_count,
        .process = process,
        .old = g_string_new(NULL),
        .new = g_string_new(NULL),
    };
}

void history_close(struct history *history)
{
    history_end_snapshot(history);
    g_string_free(history->old, TRUE);
    g_string_free(history->new, TRUE);
}

/* An address is packed as its distance from the one before, and UNKNOWN wraps round to 0. */
static void pack(struct history *history, uint64_t since, const uint64_t *fields)
{
    uint8_t packed[(HISTORY_MAX_FIELDS + 1) * TRACE_MAX_VARINT_BYTES];
    uint8_t *out = trace_put_varint(packed, since);
    out = trace_put_varint(out, fields[0] - history->new_address);
    for (size_t i = 1; i < history->field_count; i++)
        out = trace_put_varint(out, fields[i] + 1);
    g_string_append_len(history->new, (const char *)packed, out - packed);
    history->new_address = fields[0];
}

static void unpack_next(struct history *history)
{
    const uint8_t *start = (const uint8_t *)history->old->str, *end = start + history->old->len;
    struct history_item *item = &history->old_item;
    history->has_old_item = history->old_offset < history->old->len;
    if (!history->has_old_item)
        return;
    const uint8_t *in = trace_get_varint(start + history->old_offset, end, &item->since);
    for (size_t i = 0; i < history->field_count && in != NULL; i++) {
        uint64_t value = 0;
        in = trace_get_varint(in, end, &value);
        item->fields[i] = i == 0 ? item->fields[0] + value : value - 1;
    }
    history->old_offset = in - start;
}

static void retire_old_item(struct history *history)
{
    uint64_t row[HISTORY_MAX_FIELDS + 2] = {lifetime_row(history->process, history->row_count++),
                                            history->old_item.since};
    memcpy(&row[2], history->old_item.fields, history->field_count * sizeof *row);
    rows_add(history->rows, history->table, row, history->field_count + 2, NO_TEXTS);
    unpack_next(history);
}

static int compare_old_item(const struct history *history, const uint64_t *fields)
{
    if (!history->has_old_item)
        return 1;
    for (size_t i = 0; i < history->field_count; i++) {
        if (history->old_item.fields[i] != fields[i])
            return history->old_item.fields[i] < fields[i] ? -1 : 1;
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

uint64_t history_end_snapshot(struct history *history)
{
    while (history->has_old_item)
        retire_old_item(history);
    g_string_free(history->old, TRUE);
    history->old = history->new;
    history->new = g_string_new(NULL);
    history->old_offset = history->old_item.fields[0] = history->new_address = 0;
    unpack_next(history);
    return lifetime_row(history->process, history->row_count);
}
