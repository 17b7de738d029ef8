#include "preload/recorder/serve/recording.h"

enum { MAX_WARNINGS = 5, SMALL_TRACE_BYTES = 8 << 20, MAX_RESERVE_BYTES = 1 << 20 };

void recording_tick(struct recording *recording)
{
    uint64_t now_ns = (uint64_t)g_get_monotonic_time() * 1000;
    if (recording->started_ns == 0)
        recording->started_ns = now_ns;
    recording->now_ns = now_ns - recording->started_ns;
}

bool recording_is_small(const struct recording *recording)
{
    return recording->options.max_bytes != 0 && recording->options.max_bytes < SMALL_TRACE_BYTES;
}

bool recording_is_full(struct recording *recording)
{
    struct writer *writer = recording->writer;
    uint64_t limit = recording->options.max_bytes;
    if (limit == 0)
        return false;
    limit -= MIN(limit / 8, MAX_RESERVE_BYTES);
    ptrdiff_t in_hand =
        (writer->next_record - writer->records) + (writer->next_address - writer->addresses);
    if (writer->file_bytes + (uint64_t)in_hand >= limit)
        writer_flush(writer);
    return writer->file_bytes >= limit;
}

void recording_note(struct recording *recording, uint32_t process, enum trace_note_kind kind,
                    const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    writer_note(recording->writer, process, kind, text);
    if ((kind == TRACE_NOTE_LOST_EVENTS || kind == TRACE_NOTE_UNTRACED_ROOT) &&
        recording->warnings->len < MAX_WARNINGS)
        g_ptr_array_add(recording->warnings, g_steal_pointer(&text));
}
