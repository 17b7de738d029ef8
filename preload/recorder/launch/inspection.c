#include "preload/recorder/launch/inspection.h"

#include <errno.h>
#include <inttypes.h>

#include "common/base/error.h"
#include "common/base/units.h"
#include "common/scan/copy.h"
#include "preload/recorder/binaries/linked_allocator.h"
#include "preload/recorder/heaps/block_classes.h"
#include "preload/recorder/snapshot/description.h"
#include "preload/recorder/stop/stop.h"
#include "preload/wire/arch/machine.h"

enum { MAX_ATTEMPTS = 5, RETRY_PAUSE_US = 20000 };

void inspection_note(struct inspection *inspection, enum trace_note_kind kind, const char *format,
                     ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct trace_note added = {0, kind, g_strdup_vprintf(format, arguments)};
    va_end(arguments);
    g_array_append_val(inspection->notes, added);
}

static void clear_note(void *added)
{
    g_free((char *)((struct trace_note *)added)->text);
}

static struct inspection *inspection_new(enum inspection_depth depth)
{
    struct inspection *inspection = g_new(struct inspection, 1);
    *inspection = (struct inspection){
        .capture = {.searches = true, .with_python = true, .for_scan = depth == INSPECT_HOLDERS},
        .notes = g_array_new(FALSE, FALSE, sizeof(struct trace_note))};
    g_array_set_clear_func(inspection->notes, clear_note);
    return inspection;
}

void inspection_free(struct inspection *inspection)
{
    heap_capture_clear(&inspection->capture);
    g_clear_pointer(&inspection->description, description_release);
    g_clear_pointer(&inspection->core, core_free);
    if (inspection->capture.proc != NULL) {
        snapshot_clear(&inspection->unstopped);
        proc_close(&inspection->proc);
    }
    g_array_unref(inspection->notes);
    g_free(inspection);
}

static void take_python(struct inspection *inspection)
{
    const char *file = python_file_in(inspection->capture.snapshot.map);
    if (inspection->capture.python != NULL)
        inspection->image.flags |= TRACE_PROCESS_OBJECTS;
    else if (file != NULL)
        inspection_note(
            inspection, TRACE_NOTE_DEGRADED,
            "The objects of %s cannot be read, so they have no types, and its arenas count as "
            "mapped. That needs a 64-bit release of CPython 3.9 to 3.14 with the GIL.",
            file);
}

/* Takes the outcome of the capture's walk. One that does not add up is no error: the trace then has
 * no blocks, and says why. `hint` is what else that may mean. */
static bool take_walk(struct inspection *inspection, const char *hint, GError **error)
{
    const struct heap_walk *walk = inspection->capture.walk;
    if (walk->outcome == WALK_NO_ROOM)
        return fail(error, "%s; free some, or raise the limit", walk->doubt);
    inspection->walked = walk->outcome == WALK_SOUND;
    if (!inspection->walked) {
        inspection_note(
            inspection, TRACE_NOTE_LOST_EVENTS,
            "Cannot tell what is live or free: %s. %s. The map and resident pages are shown.",
            walk->doubt,
            walk->outcome == WALK_ABSENT        ? "The program may have an allocator of its own"
            : walk->outcome == WALK_UNSUPPORTED ? "A recording would see its blocks"
                                                : hint);
        return true;
    }
    take_python(inspection);
    if (strcmp(inspection->image.allocator, walk->allocator) != 0) {
        inspection->image.allocator = walk->allocator;
        inspection->image.allocator_path = "";
    }
    return !inspection->capture.for_scan || scan_check_room(0, walk->blocks.count, error);
}

uint32_t inspection_write(struct inspection *inspection, uint32_t parent, struct writer *writer)
{
    const struct heap_capture *capture = &inspection->capture;
    inspection->image.parent = parent;
    inspection->image.coverage = inspection->walked ? TRACE_COVERAGE_HEAP : TRACE_COVERAGE_NONE;
    uint32_t number = writer_put(
        writer, &(struct trace_record){.tag = TRACE_PROCESS, .image = inspection->image});
    if (number == 0)
        return 0;
    if (inspection->walked) {
        pymalloc_write_arenas(capture->arenas, writer);
        heap_walk_write(capture->walk, writer);
    }
    snapshot_write(inspection->snapshot, writer, capture->proc, TRACE_SNAPSHOT_END, NULL);
    if (inspection->walked)
        block_classes_write(capture, writer->snapshots, writer);
    if (inspection->walked && capture->for_scan)
        heap_capture_scan(capture, inspection->lacks_memory, writer, writer->snapshots);
    for (size_t i = 0; i < inspection->notes->len; i++) {
        struct trace_note note = g_array_index(inspection->notes, struct trace_note, i);
        note.process = number;
        writer_put(writer, &(struct trace_record){.tag = TRACE_NOTE, .note = note});
    }
    writer_put(writer,
               &(struct trace_record){.tag = TRACE_PROCESS_END,
                                      .process_end = {TRACE_ENDED_RUNNING, UNKNOWN, false}});
    return number;
}

static bool walk_process(struct inspection *inspection, GError **error)
{
    struct heap_capture *capture = &inspection->capture;
    if (!check_memory_open(capture->proc, error) ||
        !heap_capture_prepare(capture, inspection->snapshot->map, error))
        return false;
    for (int attempt = 1;; attempt++, g_usleep(RETRY_PAUSE_US)) {
        if (!while_stopped((pid_t)inspection->image.pid, heap_capture_take, capture, error))
            return false;
        heap_capture_walk(capture, NULL);
        if (capture->walk->outcome != WALK_INCONSISTENT || attempt == MAX_ATTEMPTS)
            break;
    }
    inspection->snapshot = &capture->snapshot;
    return take_walk(inspection, "The heap may be damaged, or very busy", error);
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

static void add_linked_allocator(const struct proc *proc, struct join_request *request)
{
    request->linked = linked_allocator_plan(proc)->summary;
    if (request->linked.outcome != LINKED_NONE && request->linked.has_malloc) {
        g_strlcpy(request->allocator, request->linked.family, sizeof request->allocator);
        request->path[0] = '\0';
    }
}

static void note_unseen_allocator(struct inspection *inspection,
                                  const struct linked_summary *linked)
{
    if (linked->outcome == LINKED_NONE || strcmp(inspection->image.allocator, linked->family) == 0)
        return;
    g_autofree char *settings = linked_allocator_settings(linked);
    inspection_note(
        inspection, TRACE_NOTE_DEGRADED,
        "Process %u has %s linked in beside glibc's malloc, and its blocks are not shown. If it "
        "keeps freed memory, %s makes it purge at once.",
        inspection->image.pid, linked->family, settings);
}

struct inspection *inspection_of_process(pid_t pid, enum inspection_depth depth, GError **error)
{
    g_autoptr(Inspection) inspection = inspection_new(depth);
    struct proc *proc = inspection->capture.proc = &inspection->proc;
    struct snapshot *snapshot = &inspection->unstopped;
    proc_open(proc, pid);
    snapshot_take_untraced(snapshot, proc, NULL, NULL);
    snapshot->flags |= TRACE_SNAPSHOT_SETTLED;
    if (!check_readable(pid, proc, snapshot->map, error))
        return NULL;
    for (size_t i = 0; i < snapshot->map->count; i++)
        inspection->pss_bytes += snapshot->map->regions[i].bytes[REGION_PSS];
    struct join_request request = description_guess(snapshot->map);
    add_linked_allocator(proc, &request);
    inspection->description = description_new(proc, &request);
    inspection->image = *inspection->description;
    inspection->image.pid = (uint32_t)pid;
    inspection->snapshot = snapshot;
    inspection->capture.pointer_bytes = request.pointer_bytes;
    inspection->capture.allocator = inspection->image.allocator;
    if (depth != INSPECT_MAP && !walk_process(inspection, error))
        return NULL;
    note_unseen_allocator(inspection, &request.linked);
    return g_steal_pointer(&inspection);
}

/* Without a scan, a guess at what gdb left out is not worth a pass over the core. */
static void note_left_out(struct inspection *inspection, const struct core *core)
{
    static const char why[] = "MADV_DONTDUMP and coredump_filter leave memory out";
    const struct heap_capture *capture = &inspection->capture;
    const char *effect =
        capture->for_scan ? ", and no block is called lost, as it may point to any" : "";
    uint64_t unlisted = 0;
    if (capture->for_scan && !core->lists_all)
        unlisted =
            core_find_unlisted(capture->snapshot.map, capture->memory, capture->snapshot.stacks);
    if (core->left_out_bytes > 0)
        inspection_note(
            inspection, TRACE_NOTE_DEGRADED,
            "The core lacks %s of writable memory, unless that was never written: %s. It is not "
            "counted%s.",
            human_size((int64_t)core->left_out_bytes).text, why, effect);
    else if (unlisted != 0)
        inspection_note(inspection, TRACE_NOTE_DEGRADED,
                        "The core lacks the memory at 0x%" PRIx64
                        ", to which the process points, unless that "
                        "was unmapped: %s. It is not counted%s.",
                        unlisted, why, effect);
    inspection->lacks_memory = core->left_out_bytes > 0 || unlisted != 0;
}

static bool walk_core(struct inspection *inspection, const struct core *core, GError **error)
{
    inspection_note(
        inspection, TRACE_NOTE_DEGRADED,
        "A core does not say which pages were in RAM: those with contents count as resident, and "
        "files' unchanged pages do not. It has no limits, swap, huge pages or allocator "
        "variables.");
    if (core->missing_bytes > 0) {
        inspection_note(
            inspection, TRACE_NOTE_LOST_EVENTS,
            "Cannot tell what is live or free: the core is cut short, and lacks %s. Make room, "
            "raise `ulimit -c`, and dump again.",
            human_size((int64_t)MIN(core->missing_bytes, INT64_MAX)).text);
        return true;
    }
    note_left_out(inspection, core);
    heap_capture_walk(&inspection->capture, NULL);
    return take_walk(inspection,
                     inspection->lacks_memory
                         ? "Part of the heap may be in what the core lacks"
                         : "The heap may be damaged, or was in use at that instant",
                     error);
}

struct inspection *inspection_of_core(const char *path, enum inspection_depth depth, GError **error)
{
    g_autoptr(Inspection) inspection = inspection_new(depth);
    struct core *core = inspection->core = core_open(path, error);
    if (core == NULL)
        return NULL;
    const struct join_request *request = &inspection->guess;
    inspection->guess = description_guess(core->map);
    unsigned pointer_bytes = memory_pointer_bytes(core->memory);
    struct machine machine = machine_of(pointer_bytes, page_bytes());
    inspection->image = (struct trace_process){
        .pid = (uint32_t)core->pid,
        .flags = request->flags,
        .pointer_bytes = pointer_bytes,
        .page_bytes = (uint32_t)page_bytes(),
        .command = core->command,
        .command_bytes = strlen(core->command),
        .executable = core->executable,
        .allocator = request->allocator,
        .allocator_path = request->path,
        .windows = {page_bytes(), machine.top, page_bytes(), machine.top},
        .machine = machine.elf_machine,
        .sample_rate = 1,
    };
    heap_capture_take_core(&inspection->capture, core);
    inspection->snapshot = &inspection->capture.snapshot;
    inspection->capture.allocator = request->allocator;
    return walk_core(inspection, core, error) ? g_steal_pointer(&inspection) : NULL;
}
