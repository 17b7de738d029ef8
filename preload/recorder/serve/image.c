#include "preload/recorder/serve/image.h"

#include <inttypes.h>
#include <sys/random.h>

#include "preload/recorder/observe/linked_allocator.h"

static void note_limitations(const struct image *image, bool approximate_fork)
{
    struct recording *recording = image->recording;
    if (image->description->flags & TRACE_PROCESS_WRAPPERS_ONLY)
        recording_note(recording, image->number, TRACE_NOTE_DEGRADED,
                       "Process %d may not change its own code, or a debugger has a breakpoint in "
                       "the way, so the mappings that libc makes for malloc and threads may lack "
                       "call stacks, and a child started with a cleared environment may not be "
                       "traced. Totals are still the kernel's.",
                       image->pid);
    if (image->description->flags & TRACE_PROCESS_TWO_ALLOCATORS)
        recording_note(recording, image->number, TRACE_NOTE_DEGRADED,
                       "Process %d uses mimalloc beside glibc's malloc. The blocks of both are "
                       "recorded, but what is said of glibc does not hold for mimalloc's heaps.",
                       image->pid);
    if (approximate_fork)
        recording_note(recording, image->number, TRACE_NOTE_DEGRADED,
                       "Process %d was cloned without fork(), or another thread of its parent ran "
                       "on during a slow fork, so the blocks that it inherited are approximate.",
                       image->pid);
    if (image->proc.error != 0)
        recording_note(recording, image->number, TRACE_NOTE_DEGRADED,
                       "The memory map of process %d cannot be read (%s), so its regions, resident "
                       "pages and perhaps function names are missing. Record as root to get them.",
                       image->pid, g_strerror(image->proc.error));
}

static void note_interpreter(const struct image *image, const struct join_request *request)
{
    if (request->interpreter[0] != '\0' && request->language == TRACE_LANGUAGE_NONE &&
        !image->recording->options.settings.no_scripts)
        recording_note(image->recording, image->number, TRACE_NOTE_DEGRADED,
                       "Process %d runs a build of %.*s whose frames cannot be read, so its call "
                       "stacks are native only. Script lines and --objects need 64-bit CPython 3.9 "
                       "to 3.14 with "
                       "the GIL, Ruby 3.1 or Debian's Perl 5.36.",
                       image->pid, (int)sizeof request->interpreter, request->interpreter);
}

static void note_linked_allocator(const struct image *image, const struct join_request *request)
{
    g_autofree char *text = linked_allocator_note(&request->linked, image->pid);
    if (text != NULL)
        recording_note(image->recording, image->number, TRACE_NOTE_DEGRADED, "%s", text);
}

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
    *image = (struct image){.recording = recording, .pid = pid, .fate.exit_status = -1};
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
    note_limitations(image, approximate_fork);
    note_interpreter(image, request);
    note_linked_allocator(image, request);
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

static void note_losses(struct image *image)
{
    struct recording *recording = image->recording;
    const struct image_page *page = image->rings.page;
    bool abandoned = atomic_load(&page->abandoned);
    if (!rings_check(&image->rings)) {
        recording_note(recording, image->number, TRACE_NOTE_LOST_EVENTS,
                       "Process %d (%s) overwrote the tracer's memory, so its later events are "
                       "missing. Look for a stray write with AddressSanitizer or Valgrind.",
                       image->pid, image->description->command);
    } else if (abandoned) {
        image->fate.incomplete = true;
        recording_note(recording, image->number, TRACE_NOTE_LOST_EVENTS,
                       "The recorder made no progress for 10 seconds, so process %d (%s) ran on "
                       "untraced. Check whether it was stopped or its disk stalled.",
                       image->pid, image->description->command);
    } else if (atomic_load(&page->stacks_verified) > 0) {
        recording_note(recording, image->number, TRACE_NOTE_DEGRADED,
                       "Verified %" PRIu64 " stacks against a plain unwind: %" PRIu64 " differed.",
                       atomic_load(&page->stacks_verified), atomic_load(&page->stacks_wrong));
    }
}

static void note_cut_stacks(const struct image *image)
{
    uint64_t cut = atomic_load(&image->rings.page->stacks_cut);
    uint64_t all = MAX(cut, image->counters.allocations + image->counters.mappings);
    if (cut > 0 && cut >= all / 100 && !image->rings.damaged)
        recording_note(image->recording, image->number, TRACE_NOTE_DEGRADED,
                       "About %.0f%% of the call stacks of process %d end early, in code that has "
                       "neither usable unwind tables nor frame pointers. Build it with "
                       "-fasynchronous-unwind-tables, or have its runtime keep frame pointers.",
                       100.0 * (double)cut / (double)all, image->pid);
}

void image_end(struct image *image, enum trace_ended_by how, int status)
{
    struct recording *recording = image->recording;
    note_losses(image);
    note_cut_stacks(image);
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
