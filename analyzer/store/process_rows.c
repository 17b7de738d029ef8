#include "analyzer/store/process_rows.h"

#include <elf.h>

#include "common/model/teardown.h"

#include "common/base/credentials.h"

const char *memory_type_name(enum memory_type type)
{
    static const char *const names[] = {
        [MEMORY_HEAP] = "heap",     [MEMORY_ANONYMOUS] = "anonymous", [MEMORY_STACK] = "stack",
        [MEMORY_MODULE] = "image",  [MEMORY_FILE] = "file",           [MEMORY_SHARED] = "shared",
        [MEMORY_KERNEL] = "kernel", [MEMORY_TRACER] = "tracer",
    };
    return names[type];
}

void write_segment(struct rows *rows, uint32_t process, const struct segment *segment)
{
    static const char *const origins[] = {
        [SEGMENT_BY_PROGRAM] = "program", [SEGMENT_BY_ALLOCATOR] = "allocator",
        [SEGMENT_BY_LOADER] = "loader",   [SEGMENT_BY_KERNEL] = "kernel",
        [SEGMENT_BY_UNKNOWN] = "unknown", [SEGMENT_BY_PYMALLOC] = "pymalloc",
    };
    rows_add(rows, "_segments",
             NUMBERS(segment->id, process, segment->address, segment->size_bytes,
                     unless_zero(segment->stack), segment->created_ns, segment->released_ns,
                     segment->peak_committed_bytes, segment->recommitted_bytes,
                     segment->reused_bytes, segment->purged_bytes, segment->refilled_bytes,
                     segment->mapped_bytes, segment->inherited),
             TEXTS(memory_type_name(segment->type), origins[segment->origin], segment->path));
}

/* Returns the totals of all sites. */
static struct site write_sites(struct rows *rows, const struct process *process)
{
    static const char *const calls[] = {[TRACE_MALLOC] = "malloc",
                                        [TRACE_CALLOC] = "calloc",
                                        [TRACE_ALIGNED] = "aligned",
                                        [TRACE_RESIZED] = "realloc"};
    bool whole = !process_is_sampled(process);
    struct site total = {0};
    const struct site *site;
    if (process->image.coverage != TRACE_COVERAGE_NONE && !process->blocks_visible)
        return total; /* frees were missed */
    for (uint32_t stack = 0; (site = site_table_next(&process->heap.sites, &stack)); stack++) {
        if (site->allocations == 0 && site->tag == 0)
            continue;
        uint64_t own_bytes = site->live_bytes - site->inherited_bytes;
        uint64_t own_blocks = site->live_blocks - site->inherited_blocks;
        /* The draw may have missed a site that the picked pages show. */
        uint64_t allocations = MAX(site->allocations, own_blocks);
        uint64_t allocated_bytes = MAX(site->allocated_bytes, own_bytes);
        rows_add(rows, "_sites",
                 NUMBERS(process->id, stack_key(stack), unless_zero(allocations),
                         known_if(allocations > 0, allocated_bytes), site->peak_bytes,
                         known_if(whole && !(site->has_objects && process->heap.object_rate > 1),
                                  site->temporary),
                         own_bytes, own_blocks, known_if(site->has_objects, site->collected_bytes)),
                 TEXTS(whole ? calls[site->tag] : NULL));
        total.allocations += allocations;
        total.allocated_bytes += allocated_bytes;
    }
    return total;
}

static void write_timeline(struct rows *rows, const struct process *process)
{
    GArray *points = process->timeline.points;
    for (guint i = 0; i < points->len; i++) {
        const struct timeline_point *point = &g_array_index(points, struct timeline_point, i);
        rows_add(rows, "_timeline",
                 NUMBERS(process->id, i, point->time_ns, point->sample.virtual_bytes,
                         point->sample.private_bytes, point->sample.resident_bytes,
                         point->live_bytes),
                 NO_TEXTS);
    }
}

static void write_failures(struct rows *rows, const struct process *process)
{
    static const char *const causes[] = {
        [CAUSE_FRAGMENTATION] = "fragmentation",
        [CAUSE_ADDRESS_SPACE] = "address_space",
        [CAUSE_RLIMIT] = "rlimit",
        [CAUSE_MAP_COUNT] = "map_count",
        [CAUSE_COMMIT] = "commit",
        [CAUSE_INVALID] = "invalid",
    };
    static const char *const calls[] = {
        [TRACE_FAILED_BLOCK] = "malloc",
        [TRACE_FAILED_MMAP] = "mmap",
        [TRACE_FAILED_MREMAP] = "mremap",
        [TRACE_FAILED_MPROTECT] = "mprotect",
        [TRACE_FAILED_BRK] = "brk",
        [TRACE_FAILED_MLOCK] = "mlock",
        [TRACE_FAILED_THREAD] = "pthread_create",
    };
    for (guint i = 0; i < process->failures.failures->len; i++) {
        const struct failure *failure = process->failures.failures->pdata[i];
        rows_add(rows, "_failures",
                 NUMBERS(process->id, unless_zero(failure->snapshot),
                         stack_key(failure->call.stack), failure->time_ns,
                         MIN(failure->call.size, INT64_MAX), failure->count,
                         unless_zero(failure->call.error), failure->largest_free_bytes,
                         failure->free_bytes, failure->limit_bytes),
                 TEXTS(causes[failure->cause], calls[failure->call.call], failure->limit_name));
    }
}

static void write_mapping_totals(struct rows *rows, const struct process *process)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, process->mapping_totals);
    for (void *key; g_hash_table_iter_next(&each, &key, NULL);) {
        const struct mapping_total *total = key;
        rows_add(rows, "_mapping_calls",
                 NUMBERS(process->id, stack_key(total->stack), total->calls, total->mapped,
                         total->reserved, total->committed, total->decommitted, total->unmapped,
                         total->purged),
                 TEXTS(memory_type_name(total->type)));
    }
}

static const char *machine_name(uint32_t machine)
{
    static const char *const names[] = {
        [EM_386] = "i386", [EM_X86_64] = "x86_64", [EM_AARCH64] = "aarch64"};
    return machine < G_N_ELEMENTS(names) ? names[machine] : NULL;
}

static void write_queues(struct rows *rows, const struct process *process)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, process->heap.queues);
    for (void *stack, *value; g_hash_table_iter_next(&each, &stack, &value);) {
        const struct queue *queue = value;
        if (queue_is_served_in_turn(queue))
            rows_add(rows, "_queues",
                     NUMBERS(process->id, stack_key(GPOINTER_TO_UINT(stack)), queue->served_bytes,
                             queue->handed_bytes, queue->first_wait_us * 1000,
                             queue->longest_wait_us * 1000),
                     NO_TEXTS);
    }
}

static uint64_t teardown_ns(const struct process_rows *writer, const struct trace_process_end *end)
{
    bool finished =
        end != NULL && (end->ended_by == TRACE_ENDED_EXIT || end->ended_by == TRACE_ENDED_EXEC);
    return finished ? teardown_start(&writer->process->timeline, writer->pinned_bytes) : UNKNOWN;
}

void write_process(const struct process_rows *writer, const struct trace_process_end *end)
{
    struct rows *rows = writer->rows;
    const struct process *process = writer->process;
    static const char *const endings[] = {
        [TRACE_ENDED_EXIT] = "exit",       [TRACE_ENDED_SIGNAL] = "signal",
        [TRACE_ENDED_EXEC] = "exec",       [TRACE_ENDED_LIMIT] = "limit",
        [TRACE_ENDED_RUNNING] = "running",
    };
    static const char *const coverages[] = {
        [TRACE_COVERAGE_FULL] = "full",         [TRACE_COVERAGE_SAMPLED] = "sampled",
        [TRACE_COVERAGE_ATTACHED] = "attached", [TRACE_COVERAGE_HEAP] = "heap",
        [TRACE_COVERAGE_NONE] = "none",
    };
    struct site total = write_sites(rows, process);
    write_queues(rows, process);
    write_timeline(rows, process);
    write_threads(rows, process);
    write_failures(rows, process);
    write_mapping_totals(rows, process);
    write_pool_misuse(rows, process);

    const struct trace_process *image = &process->image;
    const struct trace_sample *peak = &process->timeline.peak;
    bool visible = process->blocks_visible;
    bool forked_inexactly =
        (image->flags & TRACE_PROCESS_APPROXIMATE_FORK) && process->heap.unmatched_frees > 0;
    bool complete =
        end != NULL && end->complete && !process->lacks_inheritance && !forked_inexactly;
    const char *title = unless_empty(process->title);
    g_autofree char *masked_command = credentials_mask(image->arguments, ARGUMENT_SEPARATOR);
    /* Only the command tells where an argument with spaces ends. */
    g_autofree char *masked_title =
        g_strcmp0(title, image->command) != 0 ? credentials_mask(title, ' ') : NULL;
    rows_add(
        rows, "_processes",
        NUMBERS(process->id, image->pid, unless_zero(image->parent), image->page_bytes, visible,
                image->fork != 0, process->started_ns, process->last_seen_ns,
                end != NULL ? end->exit_status : UNKNOWN, complete, process->heap.unmatched_frees,
                known_if(visible, total.allocations), known_if(visible, total.allocated_bytes),
                known_if(visible, process->heap.peak_live_bytes),
                unless_zero(MAX(peak->virtual_bytes, process->space.peak_mapped_bytes)),
                unless_zero(MAX(peak->private_bytes, process->space.peak_committed_bytes)),
                unless_zero(peak->resident_bytes), known_if(visible, image->sample_rate),
                image->pointer_bytes, (image->flags & TRACE_PROCESS_OBJECTS) != 0,
                unless_zero(process->heap.object_rate), (image->flags & TRACE_PROCESS_HOLDERS) != 0,
                teardown_ns(writer, end)),
        TEXTS(image->command, unless_empty(image->executable), machine_name(image->machine),
              unless_empty(image->allocator), unless_empty(image->allocator_path),
              image->allocator_settings, end != NULL ? endings[end->ended_by] : NULL,
              coverages[image->coverage], title, masked_command, masked_title, image->arguments));
}
