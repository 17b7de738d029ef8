#include "preload/recorder/serve/recording.h"

#include "preload/recorder/serve/image.h"

enum { MAX_WARNINGS = 5, SMALL_TRACE_BYTES = 8 << 20, MAX_RESERVE_BYTES = 1 << 20 };

void recording_init(struct recording *recording, const struct recording_options *options)
{
    *recording = (struct recording){
        .options = *options,
        .writer = writer_new(options->output->fd, options->root_pid, options->session),
        .images = g_ptr_array_new(),
        .departing = g_ptr_array_new(),
        .processes = g_hash_table_new(NULL, NULL),
        .dead = g_ptr_array_new(),
        .keys = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .forks = g_ptr_array_new_with_free_func(inheritance_free),
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
    recording->stacks = stacks_new(recording->writer);
    recording_tick(recording);
}

void recording_tick(struct recording *recording)
{
    uint64_t now_ns = (uint64_t)g_get_monotonic_time() * 1000;
    if (recording->started_ns == 0)
        recording->started_ns = now_ns;
    recording->now_ns = now_ns - recording->started_ns;
}

bool recording_is_small(const struct recording *recording)
{
    const struct settings *settings = &recording->options.settings;
    return (settings->max_bytes != 0 && settings->max_bytes < SMALL_TRACE_BYTES) ||
           (settings->window_bytes != 0 && settings->window_bytes < SMALL_TRACE_BYTES);
}

bool recording_is_full(struct recording *recording)
{
    uint64_t limit = recording->options.settings.max_bytes;
    return limit != 0 &&
           writer_has_reached(recording->writer, limit - MIN(limit / 8, MAX_RESERVE_BYTES));
}

void recording_note(struct recording *recording, uint32_t process, enum trace_note_kind kind,
                    const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    writer_put(recording->writer,
               &(struct trace_record){.tag = TRACE_NOTE, .note = {process, kind, text}});
    if ((kind == TRACE_NOTE_LOST_EVENTS || kind == TRACE_NOTE_UNTRACED_ROOT) &&
        recording->warnings->len < MAX_WARNINGS)
        g_ptr_array_add(recording->warnings, g_steal_pointer(&text));
}
