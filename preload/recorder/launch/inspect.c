#include "preload/recorder/launch/inspect.h"

#include <errno.h>
#include <stdlib.h>

#include "common/base/allocators.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "preload/recorder/binaries/linked_allocator.h"
#include "preload/recorder/heaps/block_classes.h"
#include "preload/recorder/heaps/heap_capture.h"
#include "preload/recorder/snapshot/description.h"
#include "preload/recorder/stop/stop.h"
#include "preload/wire/arch/machine.h"

enum { MAX_ATTEMPTS = 5, RETRY_PAUSE_US = 20000 };

struct inspection {
    const struct recording_options *options;
    struct trace_process image;
    struct heap_capture capture;
    const struct snapshot *snapshot;
    bool walked;
    GArray *notes; /* struct trace_note */
};

static struct join_request guess_request(const struct map *map)
{
    struct join_request request = {
        .flags = TRACE_PROCESS_INSPECTED,
        .pointer_bytes = map->regions[map->count - 1].end > UINT32_MAX ? 8 : 4,
    };
    for (size_t i = 0; i < map->count; i++) {
        const struct allocator_descriptor *found = allocator_of_library(map->regions[i].path);
        /* Any other takes the place of glibc's. */
        if (found == NULL || (found->id == ALLOCATOR_GLIBC && *request.allocator != '\0'))
            continue;
        g_strlcpy(request.allocator, found->name, sizeof request.allocator);
        g_strlcpy(request.path, map->regions[i].path, sizeof request.path);
    }
    return request;
}

/* For the user now, and for whoever reads the trace. */
G_GNUC_PRINTF(3, 4)
static void note(struct inspection *inspection, enum trace_note_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct trace_note added = {1, kind, g_strdup_vprintf(format, arguments)};
    va_end(arguments);
    print_message("%s", added.text);
    g_array_append_val(inspection->notes, added);
}

static void clear_note(void *added)
{
    g_free((char *)((struct trace_note *)added)->text);
}

static bool can_walk(struct inspection *inspection)
{
    const char *allocator = inspection->image.allocator;
    if (strcmp(allocator, "glibc") == 0)
        return true;
    note(
        inspection, TRACE_NOTE_LOST_EVENTS,
        "Cannot tell what is live or free: only the heap of a shared glibc can be walked, and this "
        "process uses %s. Its map and resident pages are shown; `fragtrace record` sees blocks.",
        *allocator != '\0' ? allocator : "none");
    return false;
}

static void note_failed_walk(struct inspection *inspection, const GError *doubt, const char *hint)
{
    if (inspection->capture.walk.heap.extents->len == 0)
        hint = "The program may have an allocator of its own";
    note(inspection, TRACE_NOTE_LOST_EVENTS,
         "Cannot tell what is live or free: %s. %s. The map and resident pages are shown.",
         doubt->message, hint);
}

static bool write_trace(struct inspection *inspection, const char *output, GError **error)
{
    const struct heap_capture *capture = &inspection->capture;
    struct trace_output *trace = inspection->options->output;
    if (!trace_output_open(trace, output, (pid_t)inspection->image.pid,
                           inspection->options->settings.keep, error))
        return false;
    struct writer *writer = writer_new(trace->fd, inspection->image.pid, "");
    inspection->image.coverage = inspection->walked ? TRACE_COVERAGE_HEAP : TRACE_COVERAGE_NONE;
    writer_put(writer, &(struct trace_record){.tag = TRACE_PROCESS, .image = inspection->image});
    if (inspection->walked)
        glibc_walk_write(&capture->walk, writer);
    snapshot_write(inspection->snapshot, writer, capture->proc, TRACE_SNAPSHOT_END, NULL);
    if (inspection->walked)
        block_classes_write(&capture->walk, capture->snapshot.map, capture->proc, 1, writer);
    if (inspection->walked && capture->for_scan)
        heap_capture_scan(capture, writer, 1);
    for (size_t i = 0; i < inspection->notes->len; i++)
        writer_put(writer, &(struct trace_record){
                               .tag = TRACE_NOTE,
                               .note = g_array_index(inspection->notes, struct trace_note, i)});
    writer_put(writer,
               &(struct trace_record){.tag = TRACE_PROCESS_END,
                                      .process_end = {TRACE_ENDED_RUNNING, UNKNOWN, false}});
    int cause = writer_finish(writer, "inspect");
    if (cause != 0) {
        trace_output_discard(trace);
        return fail(error, "cannot write %s: %s; make room or choose another place", trace->name,
                    g_strerror(cause));
    }
    if (!trace_output_begin(trace, error))
        return false;
    trace_output_announce(trace);
    return true;
}

static bool has_swapped(const struct map *map)
{
    for (size_t i = 0; i < map->count; i++)
        if (map->regions[i].bytes[REGION_SWAP] > 0)
            return true;
    return false;
}

/* A walk that does not add up is no error: the trace then has no blocks, and says why. */
static bool walk_process(struct inspection *inspection, GError **error)
{
    struct heap_capture *capture = &inspection->capture;
    g_autoptr(GError) doubt = NULL;
    if (!check_memory_open(capture->proc, error))
        return false;
    if (!heap_capture_prepare(capture, inspection->snapshot->map, error))
        return false;
    for (int attempt = 1;; attempt++, g_usleep(RETRY_PAUSE_US)) {
        if (!while_stopped((pid_t)inspection->image.pid, heap_capture_copy, capture, error))
            return false;
        g_clear_error(&doubt);
        inspection->walked = heap_capture_walk(capture, &doubt);
        if (inspection->walked || attempt == MAX_ATTEMPTS || has_swapped(capture->snapshot.map) ||
            capture->walk.heap.extents->len == 0)
            break;
    }
    print_message("process %u was stopped for %s", inspection->image.pid,
                  human_time(capture->stopped_ns).text);
    inspection->snapshot = &capture->snapshot;
    bool swapped = has_swapped(capture->snapshot.map);
    if (!inspection->walked)
        note_failed_walk(inspection, doubt,
                         swapped
                             ? "Part of the process is in swap, which is not read"
                             : "The heap may be damaged or very busy, or the program calls sbrk");
    if (inspection->walked && swapped && capture->for_scan) {
        note(inspection, TRACE_NOTE_DEGRADED,
             "No pointer scan was made: part of the process is in swap, which is not read.");
        capture->for_scan = false;
    }
    return true;
}

static bool check_readable(pid_t pid, const struct proc *proc, const struct map *map,
                           GError **error)
{
    if (proc->error == ENOENT || proc->error == ESRCH)
        return fail(error, "there is no process %d; find the right pid with ps or pgrep", pid);
    if (proc->error != 0)
        return fail(error,
                    "cannot read the memory map of process %d: %s; run as its user, or as root",
                    pid, g_strerror(proc->error));
    return (map != NULL && map->count > 0) ||
           fail(error,
                "process %d has no memory: it has exited, or is a kernel thread; name a "
                "running program",
                pid);
}

/* One that is linked in beside glibc's leaves that heap to be walked. */
static void add_linked_allocator(struct inspection *inspection, const struct proc *proc, pid_t pid,
                                 struct join_request *request)
{
    const struct linked_summary *linked = &linked_allocator_plan(proc)->summary;
    if (linked->outcome == LINKED_NONE)
        return;
    request->linked = *linked;
    if (linked->has_malloc) {
        g_strlcpy(request->allocator, linked->family, sizeof request->allocator);
        request->path[0] = '\0';
        return;
    }
    g_autofree char *settings = linked_allocator_settings(linked);
    note(inspection, TRACE_NOTE_DEGRADED,
         "Process %d has %s linked in beside glibc's malloc, and its blocks cannot be seen. If it "
         "keeps freed memory, %s makes it purge at once.",
         pid, linked->family, settings);
}

static bool inspect_process(struct inspection *inspection, pid_t pid, bool heap, const char *output,
                            GError **error)
{
    struct proc proc;
    struct snapshot snapshot;
    proc_open(&proc, pid);
    snapshot_take_untraced(&snapshot, &proc);
    snapshot.flags |= TRACE_SNAPSHOT_SETTLED;
    bool done = check_readable(pid, &proc, snapshot.map, error);
    if (done) {
        struct join_request request = guess_request(snapshot.map);
        add_linked_allocator(inspection, &proc, pid, &request);
        struct trace_process *description = description_new(&proc, &request);
        inspection->image = *description;
        inspection->image.pid = (uint32_t)pid;
        inspection->snapshot = &snapshot;
        inspection->capture.proc = &proc;
        inspection->capture.pointer_bytes = request.pointer_bytes;
        done = (!heap || !can_walk(inspection) || walk_process(inspection, error)) &&
               write_trace(inspection, output, error);
        description_release(description);
    }
    inspection->snapshot = NULL;
    inspection->capture.proc = NULL;
    snapshot_clear(&snapshot);
    proc_close(&proc);
    return done;
}

static void walk_core(struct inspection *inspection, uint64_t missing_bytes)
{
    g_autoptr(GError) doubt = NULL;
    note(inspection, TRACE_NOTE_DEGRADED,
         "A core does not say which pages were in RAM: those with contents count as resident, and "
         "files' unchanged pages do not. It has no limits, swap, huge pages or allocator "
         "variables.");
    if (missing_bytes > 0) {
        note(inspection, TRACE_NOTE_LOST_EVENTS,
             "Cannot tell what is live or free: the core is cut short, and lacks %s. Make room, "
             "raise `ulimit -c`, and dump again.",
             human_size((int64_t)MIN(missing_bytes, INT64_MAX)).text);
    } else if (can_walk(inspection)) {
        inspection->walked = heap_capture_walk(&inspection->capture, &doubt);
        if (!inspection->walked)
            note_failed_walk(inspection, doubt,
                             "The heap may be damaged, or was in use at that instant");
    }
}

static bool inspect_core(struct inspection *inspection, const char *path, const char *output,
                         GError **error)
{
    g_autoptr(Core) core = core_open(path, error);
    if (core == NULL)
        return false;
    struct join_request request = guess_request(core->map);
    unsigned pointer_bytes = memory_pointer_bytes(core->memory);
    struct machine machine = machine_of(pointer_bytes, page_bytes());
    inspection->image = (struct trace_process){
        .pid = (uint32_t)core->pid,
        .flags = request.flags,
        .pointer_bytes = pointer_bytes,
        .page_bytes = (uint32_t)page_bytes(),
        .command = core->command,
        .command_bytes = strlen(core->command),
        .executable = core->executable,
        .allocator = request.allocator,
        .allocator_path = request.path,
        .windows = {page_bytes(), machine.top, page_bytes(), machine.top},
        .machine = machine.elf_machine,
        .sample_rate = 1,
    };
    heap_capture_take_core(&inspection->capture, core);
    inspection->snapshot = &inspection->capture.snapshot;
    walk_core(inspection, core->missing_bytes);
    return write_trace(inspection, output, error);
}

int inspect(struct recording_options *options, const char *output, char **words)
{
    const char *mode = words[0], *source = words[1];
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) notes = g_array_new(FALSE, FALSE, sizeof(struct trace_note));
    g_array_set_clear_func(notes, clear_note);
    struct inspection inspection = {
        .options = options, .capture.for_scan = words[2] != NULL, .notes = notes};
    bool done = strcmp(mode, "core") == 0
                    ? inspect_core(&inspection, source, output, &error)
                    : inspect_process(&inspection, (pid_t)strtol(source, NULL, 10),
                                      strcmp(mode, "heap") == 0, output, &error);
    heap_capture_clear(&inspection.capture);
    if (!done)
        print_message("%s", error->message);
    return done ? STATUS_OK : STATUS_ERROR;
}
