#include "preload/recorder/serve/image.h"

#include <sys/random.h>

#include "preload/recorder/serve/image_notes.h"
#include "preload/recorder/serve/tree.h"

static void choose_sample(struct trace_process *description, const struct settings *settings)
{
    if (settings->sample <= 1 || description->coverage == TRACE_COVERAGE_NONE)
        return;
    description->coverage = TRACE_COVERAGE_SAMPLED;
    description->sample_rate = (uint32_t)settings->sample;
    description->sample_salt = settings->salt != 0 ? (uint64_t)settings->salt : g_random_int();
}

static bool write_process(struct image *image, uint32_t parent,
                          const struct inheritance *inheritance, bool approximate_fork)
{
    struct trace_record record = {.tag = TRACE_PROCESS, .image = *image->description};
    record.image.pid = (uint32_t)image->pid;
    record.image.parent = parent;
    record.image.fork = inheritance != NULL ? inheritance->fork : 0;
    record.image.flags |= approximate_fork ? TRACE_PROCESS_APPROXIMATE_FORK : 0;
    image->number = image->code.process = image_put(image, &record);
    return image->number != 0;
}

struct image *image_new(struct recording *recording, pid_t pid, pid_t proc_number, uint32_t parent,
                        const struct join_request *request, const struct inheritance *inheritance)
{
    struct image *image = g_new(struct image, 1);
    *image = (struct image){
        .recording = recording, .pid = pid, .joined_ns = recording->now_ns, .fate.exit_status = -1};
    if (getrandom(&image->key, sizeof image->key, 0) < 0 ||
        !rings_create(&image->rings, recording->options.session, request->pointer_bytes,
                      recording_is_small(recording))) {
        g_free(image);
        return NULL;
    }
    image->monitor.tracer_spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    image->code.generated = perf_map_new(pid, &image->proc, recording->writer);
    proc_open(&image->proc, proc_number);
    if (inheritance != NULL) {
        image->description = g_rc_box_acquire(inheritance->description);
        image->code.map = g_rc_box_acquire(inheritance->code);
        image->counters = inheritance->counters;
        image->heap = live_heap_copy(inheritance->heap);
    } else {
        image->description = description_new(&image->proc, request);
        choose_sample(image->description, &recording->options.settings);
        if (recording->options.settings.objects && request->language == TRACE_LANGUAGE_PYTHON)
            image->description->flags |= TRACE_PROCESS_OBJECTS;
        image->heap = recording->options.settings.holders ? live_heap_new() : NULL;
        image->description->flags |= image->heap != NULL ? TRACE_PROCESS_HOLDERS : 0;
    }
    image->counters.sampling = trace_sampling(image->description);
    image->counters.pools = pool_table_new(image->counters.pools);
    code_map_refresh(&image->code.map, &image->proc);
    bool approximate_fork =
        inheritance != NULL &&
        (inheritance->serial == 0 || (request->flags & TRACE_PROCESS_APPROXIMATE_FORK));
    if (!write_process(image, parent, inheritance, approximate_fork)) {
        image_dismiss(image, NULL);
        return NULL;
    }
    image_note_start(image, request, approximate_fork);
    g_hash_table_insert(recording->keys, g_memdup2(&image->key, sizeof image->key),
                        GUINT_TO_POINTER(image->number));
    g_ptr_array_add(recording->images, image);
    return image;
}

uint32_t image_put(const struct image *image, struct trace_record *record)
{
    record->process = image->number;
    record->time_ns = image->recording->now_ns;
    return writer_put(image->recording->writer, record);
}

struct inheritance *image_fork(struct image *image, uint64_t serial)
{
    if (image->process != NULL)
        image->process->has_known_child = true;
    struct inheritance inheritance = {
        .key = image->key,
        .serial = serial,
        .time_ns = image->recording->now_ns,
        .fork = image_put(image, &(struct trace_record){.tag = TRACE_FORK}),
        .description = g_rc_box_acquire(image->description),
        .code = g_rc_box_acquire(image->code.map),
        .counters = counters_fork(image),
        .heap = live_heap_fork(image->heap),
    };
    return g_memdup2(&inheritance, sizeof inheritance);
}

void inheritance_free(void *pointer)
{
    struct inheritance *inheritance = pointer;
    description_release(inheritance->description);
    code_map_release(inheritance->code);
    g_tree_unref(inheritance->counters.pools);
    live_heap_free(inheritance->heap);
    g_free(inheritance);
}

void image_end(struct image *image, enum trace_ended_by how, int status)
{
    struct recording *recording = image->recording;
    image_note_end(image);
    perf_map_update(image->code.generated);
    struct trace_process_end end = {how, status >= 0 ? (uint64_t)status : UNKNOWN,
                                    !image->fate.incomplete && !image->rings.damaged};
    image_put(image, &(struct trace_record){.tag = TRACE_PROCESS_END, .process_end = end});
    g_ptr_array_remove(recording->images, image);
    g_ptr_array_add(recording->departing, image);
}

void image_dismiss(struct image *image, const char *message)
{
    rings_close(&image->rings, message);
    proc_close(&image->proc);
    description_release(image->description);
    code_map_release(image->code.map);
    perf_map_free(image->code.generated);
    g_tree_unref(image->counters.pools);
    g_array_unref(image->monitor.tracer_spans);
    live_heap_free(image->heap);
    survey_notes_clear(&image->survey_notes);
    g_free(image->fate.exec_path);
    g_free(image);
}
