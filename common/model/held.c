#include "common/model/held.h"

static void clear_files(void *files)
{
    g_free((char *)((struct trace_memory_files *)files)->path);
}

void held_init(struct held *held)
{
    *held = (struct held){
        .locked = g_array_new(FALSE, FALSE, sizeof(struct trace_locked)),
        .files = g_array_new(FALSE, FALSE, sizeof(struct trace_memory_files)),
        .blank = g_array_new(FALSE, FALSE, sizeof(struct trace_blank_page)),
        .busy_ns = UNKNOWN,
    };
    g_array_set_clear_func(held->files, clear_files);
}

void held_clear(struct held *held)
{
    g_array_unref(held->locked);
    g_array_unref(held->files);
    g_array_unref(held->blank);
}

static uint64_t locked_end(const GArray *locked)
{
    if (locked->len == 0)
        return 0;
    const struct trace_locked *last = &g_array_index(locked, struct trace_locked, locked->len - 1);
    return last->address + last->size;
}

void held_apply(struct held *held, const struct trace_record *record)
{
    if (record->tag != TRACE_LOCKED && record->tag != TRACE_MEMORY_FILES &&
        record->tag != TRACE_BLANK_PAGE && record->tag != TRACE_BUSY &&
        record->tag != TRACE_SNAPSHOT)
        return;
    if (held->complete) {
        g_array_set_size(held->locked, 0);
        g_array_set_size(held->files, 0);
        g_array_set_size(held->blank, 0);
        held->busy_ns = UNKNOWN;
    }
    held->complete = record->tag == TRACE_SNAPSHOT;
    if (record->tag == TRACE_LOCKED && record->locked.address >= locked_end(held->locked)) {
        g_array_append_val(held->locked, record->locked);
    } else if (record->tag == TRACE_MEMORY_FILES) {
        struct trace_memory_files files = record->files;
        files.path = g_strdup(files.path);
        g_array_append_val(held->files, files);
    } else if (record->tag == TRACE_BLANK_PAGE) {
        g_array_append_val(held->blank, record->blank);
    } else if (record->tag == TRACE_BUSY) {
        held->busy_ns = record->busy_ns;
    }
}
