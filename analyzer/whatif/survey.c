#include "analyzer/whatif/survey.h"

#include "common/base/terminal.h"
#include "common/trace/reader.h"

static void survey_heap(struct large_blocks *blocks, const struct trace_heap_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        const struct trace_heap_event *event = &batch->events[i];
        if (event->tag == TRACE_FREE || event->tag == TRACE_RESIZE_BEGIN)
            g_free(large_blocks_take(blocks, event->address, event->time_ns));
        else if (event->tag != TRACE_RESIZE_FAILED && event->tag != TRACE_RESIZE_FREED)
            large_blocks_add(blocks, event, 0, NULL);
    }
}

static uint32_t look_up(GHashTable *table, uint32_t key)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(table, GUINT_TO_POINTER(key)));
}

GArray *survey_trace(struct trace_file *file, uint32_t process, struct large_blocks *blocks)
{
    g_autoptr(GHashTable) fork_of_child = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) parent_of_fork = g_hash_table_new(NULL, NULL);
    struct trace_reader *reader = trace_reader_new(file);

    for (const struct trace_record *record; (record = trace_reader_next(reader)) != NULL;) {
        void *id = GUINT_TO_POINTER(record->id);
        progress_update("Planning the replay", trace_reader_progress(reader) / 2);
        if (record->tag == TRACE_PROCESS)
            g_hash_table_insert(fork_of_child, id, GUINT_TO_POINTER(record->image.fork));
        else if (record->tag == TRACE_FORK)
            g_hash_table_insert(parent_of_fork, id, GUINT_TO_POINTER(record->process));
        else if (record->process != process)
            continue;
        else if (record->tag == TRACE_MALLOC)
            survey_heap(blocks, &record->heap);
        else if (record->tag == TRACE_SNAPSHOT)
            large_blocks_observe(blocks, &record->snapshot, record->time_ns);
        else if (record->tag == TRACE_PROCESS_END)
            break;
    }
    trace_reader_free(reader);
    large_blocks_finish(blocks, UINT64_MAX);

    /* A parent is defined before its fork, and that before the child, so this ends. */
    GArray *line = g_array_new(false, false, sizeof(struct ancestor));
    for (struct ancestor each = {process, 0}; each.process != 0;) {
        g_array_prepend_val(line, each);
        each.fork = look_up(fork_of_child, each.process);
        each.process = look_up(parent_of_fork, each.fork);
    }
    return line;
}
