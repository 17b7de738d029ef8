#include "preload/recorder/serve/scanner.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/base/units.h"
#include "common/scan/copy.h"
#include "common/system/clock.h"
#include "preload/recorder/heaps/python_holders.h"
#include "preload/recorder/serve/image.h"
#include "preload/recorder/snapshot/thread_descriptors.h"
#include "preload/recorder/stop/stop.h"

struct scan_job {
    struct reading *reading;
    uint64_t blocks; /* before the capture */
    GError *refusal;

    struct map *map;
    struct proc files; /* only its folder, which the scan may need after the image has gone */
    struct scan_input input;
    struct live_heap *heap;
    uint32_t snapshot;
    struct trace_scan_cost cost;
    GThread *thread;
    struct scan_result *_Atomic result;
};

static GQueue started = G_QUEUE_INIT; /* struct scan_job, oldest first; the main thread's */

/* A capture waits for the scans under way, so that copies do not pile up. */
static GMutex lock;
static GCond none_running;
static unsigned running;

static void count_running(int change)
{
    g_mutex_lock(&lock);
    running += (unsigned)change;
    g_cond_broadcast(&none_running);
    g_mutex_unlock(&lock);
}

/* Whoever comes next sees this one's room as taken. */
static bool prepare_copy(struct scan_job *job, GError **error)
{
    const struct image *image = job->reading->image;
    g_mutex_lock(&lock);
    while (running > 0)
        g_cond_wait(&none_running, &lock);
    job->input.memory = scan_copy_prepare(&image->proc, job->reading->snapshot.map,
                                          image->description->pointer_bytes, job->blocks, error);
    g_mutex_unlock(&lock);
    return job->input.memory != NULL;
}

/* A thread that waits inside the tracer got there by a call, which its vector registers do not
 * survive. They hold what the last memcpy moved. */
static void drop_dead_registers(GArray *threads, const GArray *tracer_spans)
{
    for (guint i = 0; i < threads->len; i++) {
        struct thread_registers *thread = &g_array_index(threads, struct thread_registers, i);
        for (guint n = 0; n < tracer_spans->len && thread->in_system_call; n++) {
            struct span span = g_array_index(tracer_spans, struct span, n);
            if (thread->instruction_pointer - span.start < span.end - span.start)
                thread->word_count = thread->general_count;
        }
    }
}

/* UNKNOWN once the process has lost its memory. */
static uint64_t swapped_kib(const struct proc *proc)
{
    return read_number_at(proc->folder, "status", "\nVmSwap:");
}

static bool copy_process(struct scan_job *job, const struct proc *proc, GError **error)
{
    int maps = openat(proc->folder, "maps", O_RDONLY | O_CLOEXEC);
    job->input.map = job->map = map_read(maps);
    if (maps >= 0)
        close(maps);
    if (job->map == NULL)
        return fail(error, "its memory map cannot be read");
    job->input.modules = scan_modules_open(job->map, proc);
    job->input.pointers = scan_kernel_pointers(proc);
    if (!scan_copy_take(job->input.memory, proc, job->map, job->input.threads, error))
        return false;
    return swapped_kib(proc) != UNKNOWN || fail(error, "it was killed meanwhile");
}

static bool copy_stopped(GArray *threads, void *context, GError **error)
{
    struct scan_job *job = context;
    reading_pin(job->reading, NULL);
    drop_dead_registers(threads, job->reading->tracer_spans);
    job->input.threads = g_array_ref(threads);
    /* The process's own folder shows no memory once its main thread has left. */
    g_autofree char *path =
        g_strdup_printf("/proc/%d", g_array_index(threads, struct thread_registers, 0).id);
    struct proc proc = job->reading->image->proc;
    proc.folder = open(path, O_RDONLY | O_CLOEXEC);
    bool copied = copy_process(job, &proc, error);
    if (proc.folder >= 0)
        close(proc.folder);
    return copied;
}

static bool capture(struct scan_job *job, GError **error)
{
    const struct image *image = job->reading->image;
    if (image->description->coverage == TRACE_COVERAGE_SAMPLED)
        return fail(error, "a scan needs every block; record without --sample");
    if (job->reading->snapshot.map == NULL)
        return fail(error, "its memory map cannot be read");
    if (g_thread_self() == job->reading->owner)
        return fail(error, "the recorder cannot start a thread; raise the limit on processes");
    if (!check_memory_open(&image->proc, error))
        return false;
    bool done = prepare_copy(job, error);
    uint64_t began_ns = monotonic_ns();
    done = done && while_stopped(image->pid, copy_stopped, job, error);
    job->cost.stopped_ns = monotonic_ns() - began_ns;
    return done;
}

pid_t scanner_pid_in(const struct image *image)
{
    struct stat own, its;
    bool same_namespace = image->heap != NULL && stat("/proc/self/ns/pid", &own) == 0 &&
                          fstatat(image->proc.folder, "ns/pid", &its, 0) == 0 &&
                          own.st_ino == its.st_ino;
    return same_namespace ? getpid() : 0;
}

struct scan_job *scanner_plan(struct reading *reading)
{
    const struct image *image = reading->image;
    if (image->heap == NULL || image->description->coverage == TRACE_COVERAGE_NONE ||
        (reading->kind != TRACE_SNAPSHOT_MARK && reading->kind != TRACE_SNAPSHOT_END))
        return NULL;
    struct scan_job *job = g_new0(struct scan_job, 1);
    job->reading = reading;
    job->files.folder = fcntl(image->proc.folder, F_DUPFD_CLOEXEC, 0);
    job->blocks = live_heap_count(image->heap);
    return job;
}

void scanner_capture(struct scan_job *job)
{
    if (job != NULL)
        capture(job, &job->refusal);
}

static void clear_input(struct scan_job *job)
{
    struct scan_input *input = &job->input;
    GArray **arrays[] = {&input->threads, &input->blocks,   &input->excluded, &input->stacks,
                         &input->resizes, &input->pointers, &input->modules};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_clear_pointer(arrays[i], g_array_unref);
    g_clear_pointer(&input->memory, memory_free);
    g_clear_pointer(&job->map, map_free);
}

static void free_job(struct scan_job *job)
{
    clear_input(job);
    if (job->files.folder >= 0)
        close(job->files.folder);
    live_heap_free(job->heap);
    g_clear_error(&job->refusal);
    if (job->result != NULL)
        scan_result_free(job->result);
    g_free(job);
}

static void *run(void *pointer)
{
    struct scan_job *job = pointer;
    uint64_t began_ns = monotonic_ns();
    job->input.blocks =
        g_array_sized_new(FALSE, FALSE, sizeof(struct scan_block), live_heap_count(job->heap));
    job->input.stacks = g_array_new(FALSE, FALSE, sizeof(struct span));
    job->input.resizes = g_array_new(FALSE, FALSE, sizeof(struct scan_resize));
    job->input.threading = &glibc_threading;
    live_heap_describe(job->heap, &job->input);
    struct python *python = python_find(job->input.memory, job->map, &job->files);
    struct scan_result *result = python_scan(python, &job->input);
    python_free(python);
    clear_input(job);
    job->cost.scan_ns = monotonic_ns() - began_ns;
    job->result = result;
    count_running(-1);
    return NULL;
}

void scanner_start(struct scan_job *job, struct image *image, uint32_t snapshot)
{
    if (job == NULL)
        return;
    if (job->refusal != NULL && snapshot != 0 && !image->scan_refused) {
        image->scan_refused = true;
        recording_note(image->recording, image->number, TRACE_NOTE_DEGRADED,
                       "Process %d was not scanned for pointers at one or more snapshots, where no "
                       "block is called lost: %s.",
                       image->pid, job->refusal->message);
    }
    if (job->refusal != NULL || snapshot == 0 || image->rings.damaged ||
        atomic_load(&image->rings.page->abandoned)) {
        free_job(job);
        return;
    }
    job->snapshot = snapshot;
    job->heap = live_heap_copy(image->heap);
    job->input.excluded = g_array_copy(image->monitor.tracer_spans);
    g_queue_push_tail(&started, job);
    count_running(1);
    job->thread = g_thread_try_new("scan", run, job, NULL);
    if (job->thread == NULL)
        run(job);
}

void scanner_collect(struct recording *recording, bool wait)
{
    for (struct scan_job *job; (job = g_queue_peek_head(&started)) && (wait || job->result);) {
        g_clear_pointer(&job->thread, g_thread_join);
        scan_write(job->result, recording->writer, job->snapshot, job->cost);
        free_job(g_queue_pop_head(&started));
    }
}
