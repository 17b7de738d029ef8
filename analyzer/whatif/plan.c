#include "analyzer/whatif/plan.h"

#include <string.h>

#include "analyzer/whatif/large_blocks.h"
#include "analyzer/whatif/threads.h"
#include "common/base/error.h"
#include "common/base/terminal.h"
#include "common/model/model.h"
#include "common/trace/reader.h"

enum {
    NS_PER_MS = 1000 * 1000,
    SLOT_BYTES = 16,
    WORKER_BYTES = 32 << 10,
    TRIM_FRAMES = 8,
    TRIM_GAP_NS = 5 * NS_PER_MS,
};

/* Where a process image came from, or where the line to the requested one leaves it. */
struct fork_point {
    uint32_t process, fork;
};

/* It runs the model twice: first for what a trace tells only after the fact, which is the requested
 * image's ancestors and how full its large blocks are; then to write the script. */
struct planner {
    const struct plan_request *request;
    struct plan *plan;
    struct script_writer *writer;
    struct replay_threads *threads; /* NULL in the first pass */
    struct large_blocks *large;
    GArray *origins;   /* struct fork_point, by process */
    GArray *line;      /* the same: the image being followed is last, and its heirs precede it */
    GHashTable *slots; /* by block id */
    GPtrArray *idle_slots;
    GHashTable *trim_ends; /* by thread: until then, more calls belong to the same malloc_trim */
    bool started, reached;
    uint64_t time_ns;
};

static void advance_clock(struct planner *planner, uint64_t time_ns)
{
    if (planner->started && time_ns / NS_PER_MS > planner->time_ns / NS_PER_MS)
        SCRIPT_STEP(planner->writer, STEP_TIME, time_ns / NS_PER_MS - planner->time_ns / NS_PER_MS);
    planner->time_ns = MAX(planner->time_ns, time_ns);
    planner->started = true;
}

static void *take_slot(struct planner *planner, const struct block *old)
{
    void *slot = NULL;
    if (old != NULL)
        g_hash_table_steal_extended(planner->slots, GSIZE_TO_POINTER(old->id), NULL, &slot);
    else if (planner->idle_slots->len > 0)
        slot = g_ptr_array_steal_index(planner->idle_slots, planner->idle_slots->len - 1);
    else
        slot = GUINT_TO_POINTER(g_hash_table_size(planner->slots));
    return slot;
}

static void plan_allocation(struct planner *planner, const struct trace_heap_event *event,
                            bool resizes, uint32_t slot)
{
    GHashTable *chosen = planner->request->chosen_stacks;
    unsigned step = resizes                       ? STEP_REALLOC
                    : event->tag == TRACE_CALLOC  ? STEP_CALLOC
                    : event->tag == TRACE_ALIGNED ? STEP_ALIGNED
                                                  : STEP_MALLOC;
    if (chosen != NULL && g_hash_table_contains(chosen, GUINT_TO_POINTER(event->stack))) {
        step |= STEP_CHOSEN;
        planner->plan->chosen_allocations++;
    }
    replay_threads_note_allocation(planner->threads, event->time_ns, event->size);
    uint64_t fields[] = {slot, event->size, event->alignment_log2};
    script_write(planner->writer, step, fields, event->tag == TRACE_ALIGNED ? 3 : 2);
}

static void on_applied(void *data, uint32_t thread G_GNUC_UNUSED,
                       const struct trace_heap_event *event, const struct block *old,
                       uint64_t new_id)
{
    struct planner *planner = data;
    /* No malloc would see pymalloc's objects. */
    if (old != NULL ? old->is_object : new_id != 0 && trace_object_weight(event->alignment_log2))
        return;
    if (planner->threads == NULL) {
        large_blocks_apply(planner->large, event, old, new_id, 0);
        return;
    }
    advance_clock(planner, event->time_ns);
    if (old == NULL && new_id == 0)
        return;
    void *slot = take_slot(planner, old);
    large_blocks_apply(planner->large, event, old, new_id, GPOINTER_TO_UINT(slot));
    planner->plan->calls++;
    if (new_id != 0) {
        plan_allocation(planner, event, old != NULL, GPOINTER_TO_UINT(slot));
        g_hash_table_insert(planner->slots, GSIZE_TO_POINTER(new_id), slot);
    } else {
        SCRIPT_STEP(planner->writer, STEP_FREE, GPOINTER_TO_UINT(slot));
        g_ptr_array_add(planner->idle_slots, slot);
    }
}

static void on_started(void *data, struct process *process)
{
    struct planner *planner = data;
    struct fork_point origin = {process->forked_from, process->image.fork};
    process->heap.listener = (struct block_listener){.applied = on_applied, .data = planner};
    if (planner->threads == NULL)
        g_array_append_val(planner->origins, origin);
}

static void on_snapshot(void *data, struct process *process, const struct trace_record *record)
{
    struct planner *planner = data;
    if (record == NULL)
        return;
    large_blocks_observe(planner->large, record, process->image.page_bytes);
    planner->reached = planner->threads != NULL && record->id == planner->request->snapshot;
}

static bool stack_is_in_trim(const struct trace_code *code, uint32_t stack)
{
    uint32_t node = trace_stack_leaf(code, stack);
    for (int depth = 0; node != 0 && depth < TRIM_FRAMES; depth++) {
        const struct trace_node *entry = &g_array_index(code->nodes, struct trace_node, node);
        uint32_t symbol = g_array_index(code->frames, struct trace_frame, entry->frame).symbol;
        const char *name = symbol != 0 ? g_ptr_array_index(code->symbols, symbol) : "";
        if (strcmp(name + strspn(name, "_"), "malloc_trim") == 0)
            return true;
        node = entry->parent;
    }
    return false;
}

/* A trace has no record for malloc_trim, only for the many calls that one makes. */
static void plan_release(struct planner *planner, const struct trace_record *record,
                         const struct trace_code *code)
{
    void *thread = GUINT_TO_POINTER(record->thread);
    if (!stack_is_in_trim(code, record->mapping.stack))
        return;
    bool continues =
        record->time_ns < GPOINTER_TO_SIZE(g_hash_table_lookup(planner->trim_ends, thread));
    g_hash_table_insert(planner->trim_ends, thread,
                        GSIZE_TO_POINTER(record->time_ns + TRIM_GAP_NS));
    if (continues)
        return;
    replay_threads_settle(planner->threads);
    script_write(planner->writer, STEP_TRIM, NULL, 0);
}

/* Writes the steps that come before the model hears the record. */
static void plan_record(struct planner *planner, const struct trace_record *record,
                        const struct trace_code *code, uint32_t next_fork)
{
    if (record->tag == TRACE_MALLOC) {
        size_t frees = 0;
        while (frees < record->heap.count && record->heap.events[frees].tag == TRACE_FREE)
            frees++;
        replay_threads_enter(planner->threads, record->thread, frees == record->heap.count);
        g_hash_table_remove(planner->trim_ends, GUINT_TO_POINTER(record->thread));
        return;
    }
    advance_clock(planner, record->time_ns);
    if (record->tag == TRACE_MADVISE || record->tag == TRACE_BRK) {
        plan_release(planner, record, code);
    } else if (record->tag == TRACE_THREAD_END) {
        replay_threads_end(planner->threads, record->thread);
    } else if (record->tag == TRACE_FORK && record->id == next_fork) {
        replay_threads_fork(planner->threads, record->thread);
        g_array_set_size(planner->line, planner->line->len - 1);
    }
}

/* Of the images that are not being followed, the model hears only how they come and go. */
static void run_model(struct planner *planner, struct trace_file *file, double progress_from)
{
    struct model_listener listener = {
        .started = on_started, .snapshot = on_snapshot, .data = planner};
    struct model *model = model_new(&listener);
    struct trace_reader *reader = trace_reader_new(file);
    const struct trace_record *record;
    while (!planner->reached && (record = trace_reader_next(reader)) != NULL) {
        progress_update("Planning the replay", progress_from + trace_reader_progress(reader) / 2);
        enum trace_tag tag = record->tag;
        struct fork_point at =
            g_array_index(planner->line, struct fork_point, planner->line->len - 1);
        bool followed = record->process == at.process && tag != TRACE_NOTE && tag != TRACE_END;
        if (followed && planner->threads != NULL)
            plan_record(planner, record, trace_reader_code(reader), at.fork);
        if (followed || tag == TRACE_PROCESS || tag == TRACE_FORK || tag == TRACE_PROCESS_END)
            model_apply(model, record);
        if (followed && tag == TRACE_PROCESS_END)
            break;
    }
    trace_reader_free(reader);
    model_close(model, true);
}

static void run_both_passes(struct planner *planner, struct trace_file *file)
{
    struct fork_point at = {planner->request->process, 0};
    g_array_append_val(planner->line, at);
    run_model(planner, file, 0);
    large_blocks_finish(planner->large, UINT64_MAX);
    while (at.process < planner->origins->len &&
           (at = g_array_index(planner->origins, struct fork_point, at.process)).process != 0)
        g_array_append_val(planner->line, at);

    large_blocks_restart(planner->large, planner->writer);
    planner->threads = replay_threads_new(planner->writer);
    run_model(planner, file, 0.5);
    large_blocks_finish(planner->large, planner->time_ns);
    replay_threads_settle(planner->threads);
    progress_end();
}

bool plan_replay(struct trace_file *file, const struct plan_request *request, struct plan *plan,
                 GError **error)
{
    *plan = (struct plan){.script_fd = -1};
    struct planner planner = {.request = request, .plan = plan, .writer = script_writer_new(error)};
    if (planner.writer == NULL)
        return false;
    planner.large = large_blocks_new(request->peak_resident_bytes);
    planner.origins = g_array_set_size(g_array_new(false, true, sizeof(struct fork_point)), 1);
    planner.line = g_array_new(false, false, sizeof(struct fork_point));
    planner.slots = g_hash_table_new(NULL, NULL);
    planner.idle_slots = g_ptr_array_new();
    planner.trim_ends = g_hash_table_new(NULL, NULL);
    run_both_passes(&planner, file);

    struct script_header header = {g_hash_table_size(planner.slots) + planner.idle_slots->len,
                                   replay_threads_count(planner.threads)};
    plan->racing_threads = replay_threads_racing(planner.threads);
    plan->overhead_bytes = header.slots * SLOT_BYTES + header.workers * WORKER_BYTES;
    if (planner.reached || request->snapshot == 0)
        plan->script_fd = script_writer_finish(planner.writer, header, error);
    else
        fail(error, "%s ends before that moment; choose an earlier one with --at", file->path);
    g_hash_table_unref(planner.trim_ends);
    g_ptr_array_unref(planner.idle_slots);
    g_hash_table_unref(planner.slots);
    g_array_unref(planner.line);
    g_array_unref(planner.origins);
    replay_threads_free(planner.threads);
    large_blocks_free(planner.large);
    script_writer_free(planner.writer);
    return plan->script_fd >= 0;
}
