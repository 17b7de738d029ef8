#include "preload/recorder/serve/image.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/system/residency.h"
#include "preload/recorder/serve/pools.h"
#include "preload/recorder/serve/shared_file.h"
#include "preload/wire/sys.h"

/* A memfd counts against RLIMIT_FSIZE like any file. Returns its size. */
static uint64_t plan_rings(struct ring_plan *plan, uint32_t pointer_bytes, bool small_trace)
{
    uint64_t limit = sys_limit(RLIMIT_FSIZE), size = RING_HEADER_BYTES;
    *plan = (struct ring_plan){.pointer_bytes = pointer_bytes,
                               .tight = small_trace || limit < (16 << 20)};
    for (; plan->count < RING_MAX_COUNT; plan->count++) {
        uint64_t ring = RING_HEADER_BYTES + ring_data_bytes(plan, plan->count);
        if (size + ring > limit)
            break;
        size += ring;
    }
    return size;
}

static bool create_memory(struct image *image, uint32_t pointer_bytes)
{
    uint64_t size = plan_rings(&image->plan, pointer_bytes, recording_is_small(image->recording));
    image->fd =
        image->plan.count > 0 ? shared_file_create(image->recording->options.session, size) : -1;
    image->page = shared_file_map(image->fd, 0, RING_HEADER_BYTES);
    if (image->page == NULL) {
        if (image->fd >= 0)
            close(image->fd);
        return false;
    }
    image->page->magic = IMAGE_MAGIC;
    image->mapped_bytes = RING_HEADER_BYTES;
    return true;
}

static void note_limitations(const struct image *image)
{
    struct recording *recording = image->recording;
    if (image->description->flags & TRACE_PROCESS_WRAPPERS_ONLY)
        recording_note(recording, image->number, TRACE_NOTE_DEGRADED,
                       "Process %d may not change its own code, so the mappings that libc makes "
                       "for malloc and threads have no call stacks, and a child started with a "
                       "cleared environment is not traced. Totals are still the kernel's.",
                       image->pid);
    if (image->proc.error != 0)
        recording_note(recording, image->number, TRACE_NOTE_DEGRADED,
                       "The memory map of process %d cannot be read (%s), so its regions, resident "
                       "pages and perhaps function names are missing. Record as root to get them.",
                       image->pid, g_strerror(image->proc.error));
}

struct image *image_new(struct recording *recording, pid_t pid, pid_t proc_number, uint32_t parent,
                        const struct join_request *request, const struct inheritance *inheritance)
{
    struct image *image = g_new(struct image, 1);
    *image = (struct image){.recording = recording, .pid = pid, .exit_status = -1};
    if (getrandom(&image->key, sizeof image->key, 0) < 0 ||
        !create_memory(image, request->pointer_bytes)) {
        g_free(image);
        return NULL;
    }
    image->lanes = g_ptr_array_new();
    image->tracer_spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    image->code.generated = perf_map_new(pid, &image->proc, recording->writer);
    image->pools = pools_new(inheritance != NULL ? inheritance->pools : NULL);
    proc_open(&image->proc, proc_number);
    if (inheritance != NULL) {
        image->description = description_share(inheritance->description);
        image->code.map = code_map_share(inheritance->code);
        image->inherited_bytes = inheritance->live_usable_bytes;
        image->inherited_blocks = inheritance->live_blocks;
    } else {
        image->description = description_new(&image->proc, request);
    }
    code_map_refresh(&image->code.map, &image->proc);

    bool approximate = inheritance != NULL && inheritance->serial == 0;
    writer_set_time(recording->writer, recording->now_ns);
    image->number = image->code.process =
        description_write(image->description, recording->writer, pid, parent,
                          inheritance != NULL ? inheritance->fork : 0,
                          approximate ? TRACE_PROCESS_APPROXIMATE_FORK : 0);
    note_limitations(image);
    g_hash_table_insert(recording->keys, g_memdup2(&image->key, sizeof image->key),
                        GUINT_TO_POINTER(image->number));
    g_ptr_array_add(recording->images, image);
    return image;
}

bool image_check_page(struct image *image)
{
    const struct image_page *page = image->page;
    image->damaged |= atomic_load(&page->magic) != IMAGE_MAGIC || atomic_load(&page->stop) != 0 ||
                      atomic_load(&page->abandoned) > 1;
    return !image->damaged;
}

bool image_open_lanes(struct image *image)
{
    uint32_t count = atomic_load(&image->page->ring_count);
    if (!image_check_page(image) || count < image->lanes->len || count > image->plan.count)
        return false;
    while (image->lanes->len < count) {
        uint32_t bytes = ring_data_bytes(&image->plan, image->lanes->len);
        void *memory = shared_file_map(image->fd, image->mapped_bytes, RING_HEADER_BYTES + bytes);
        if (memory == NULL)
            return false;
        struct lane *lane = g_new0(struct lane, 1);
        ring_consumer_init(&lane->ring, memory, bytes);
        g_ptr_array_add(image->lanes, lane);
        image->mapped_bytes += RING_HEADER_BYTES + bytes;
        image->schedule.tracer.virtual_bytes += RING_HEADER_BYTES + bytes;
    }
    return true;
}

void image_add_tracer_span(struct image *image, uint64_t address, uint64_t size)
{
    GArray *spans = image->tracer_spans;
    guint at = 0;
    while (at < spans->len && g_array_index(spans, struct span, at).start < address)
        at++;
    g_array_insert_vals(spans, at, &(struct span){address, address + size}, 1);
    image->schedule.tracer.virtual_bytes += size;
    image->schedule.tracer.private_bytes += size;
}

/* The rings' totals can run a little ahead of the records. */
static uint64_t at_least_zero(uint64_t difference)
{
    return difference > INT64_MAX ? 0 : difference;
}

uint64_t image_live_usable_bytes(const struct image *image)
{
    uint64_t bytes = image->inherited_bytes + image->counters.usable_bytes;
    for (size_t i = 0; i < image->lanes->len; i++)
        bytes -= ((const struct lane *)image->lanes->pdata[i])->ring.freed_bytes;
    return at_least_zero(bytes);
}

uint64_t image_live_blocks(const struct image *image)
{
    return at_least_zero(image->inherited_blocks + image->counters.allocations -
                         image->counters.releases);
}

struct inheritance *image_fork(struct image *image, uint64_t serial)
{
    struct writer *writer = image->recording->writer;
    writer_select(writer, image->number, 0);
    writer_end(writer, TRACE_FORK);
    struct inheritance *inheritance = g_new(struct inheritance, 1);
    *inheritance = (struct inheritance){
        .key = image->key,
        .serial = serial,
        .time_ns = image->recording->now_ns,
        .parent = image->number,
        .fork = ++writer->fork_count,
        .description = description_share(image->description),
        .code = code_map_share(image->code.map),
        .pools = pools_new(image->pools),
        .live_usable_bytes = image_live_usable_bytes(image),
        .live_blocks = image_live_blocks(image),
    };
    return inheritance;
}

void inheritance_free(void *pointer)
{
    struct inheritance *inheritance = pointer;
    description_release(inheritance->description);
    code_map_release(inheritance->code);
    g_tree_unref(inheritance->pools);
    g_free(inheritance);
}

const char *image_name(const struct image *image)
{
    return image->description->command->str;
}

static void note_losses(struct image *image)
{
    struct recording *recording = image->recording;
    const struct image_page *page = image->page;
    bool abandoned = atomic_load(&page->abandoned);
    if (!image_check_page(image)) {
        recording_note(recording, image->number, TRACE_NOTE_LOST_EVENTS,
                       "Process %d (%s) overwrote the tracer's memory, so its later events are "
                       "missing. Look for a stray write with AddressSanitizer or Valgrind.",
                       image->pid, image_name(image));
    } else if (abandoned) {
        image->incomplete = true;
        recording_note(recording, image->number, TRACE_NOTE_LOST_EVENTS,
                       "The recorder made no progress for 10 seconds, so process %d (%s) ran on "
                       "untraced. Check whether it was stopped or its disk stalled.",
                       image->pid, image_name(image));
    } else if (atomic_load(&page->stacks_verified) > 0) {
        recording_note(recording, image->number, TRACE_NOTE_DEGRADED,
                       "Verified %" PRIu64 " stacks against a plain unwind: %" PRIu64 " differed.",
                       atomic_load(&page->stacks_verified), atomic_load(&page->stacks_wrong));
    }
}

void image_end(struct image *image, enum trace_ended_by how, int status)
{
    struct recording *recording = image->recording;
    note_losses(image);
    perf_map_update(image->code.generated);
    writer_set_time(recording->writer, recording->now_ns);
    process_end_write(recording->writer, image->number, how, status,
                      !image->incomplete && !image->damaged);
    g_ptr_array_remove(recording->images, image);
    g_ptr_array_add(recording->departing, image);
}

void image_dismiss(struct image *image, const char *message)
{
    g_strlcpy(image->page->message, message != NULL ? message : "", IMAGE_MESSAGE_BYTES);
    atomic_store(&image->page->stop, 1);
    for (guint i = 0; i < image->lanes->len; i++) {
        struct lane *lane = image->lanes->pdata[i];
        ring_wake_producer(&lane->ring);
        munmap(lane->ring.header, RING_HEADER_BYTES + ring_data_bytes(&image->plan, i));
        g_free(lane->words);
        g_free(lane);
    }
    munmap(image->page, RING_HEADER_BYTES);
    close(image->fd);
    proc_close(&image->proc);
    description_release(image->description);
    code_map_release(image->code.map);
    perf_map_free(image->code.generated);
    g_tree_unref(image->pools);
    g_array_unref(image->tracer_spans);
    g_ptr_array_unref(image->lanes);
    g_free(image->exec_path);
    g_free(image);
}
