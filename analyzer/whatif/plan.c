#include "analyzer/whatif/plan.h"

#include <string.h>

#include "analyzer/whatif/numbers.h"
#include "analyzer/whatif/survey.h"
#include "analyzer/whatif/threads.h"
#include "common/base/error.h"
#include "common/base/terminal.h"
#include "common/trace/reader.h"

enum {
    NS_PER_MS = 1000 * 1000,
    SLOT_BYTES = 16,
    WORKER_BYTES = 32 << 10,
    TRIM_FRAMES = 8,
    TRIM_GAP_NS = 5 * NS_PER_MS,
};

/* What a thread is in the middle of. */
struct thread_state {
    uint32_t resizing; /* the slot plus one */
    uint64_t resizing_address;
    struct large_block *large;
    uint64_t trim_until_ns; /* until then, more calls belong to the same malloc_trim */
};

struct planner {
    const struct plan_request *request;
    struct plan *plan;
    struct script_writer *writer;
    struct replay_threads *threads;
    struct large_blocks *large;
    struct numbers slots;
    GHashTable *live;   /* address -> slot plus one */
    GHashTable *states; /* thread id -> struct thread_state */
    bool started;
    uint64_t time_ns;
};

static void thread_state_free(void *data)
{
    struct thread_state *state = data;
    g_free(state->large);
    g_free(state);
}

static struct thread_state *state_of(struct planner *planner, uint32_t thread)
{
    struct thread_state *state = g_hash_table_lookup(planner->states, GUINT_TO_POINTER(thread));
    if (state == NULL) {
        state = g_new0(struct thread_state, 1);
        g_hash_table_insert(planner->states, GUINT_TO_POINTER(thread), state);
    }
    return state;
}

static void advance_clock(struct planner *planner, uint64_t time_ns)
{
    if (planner->started && time_ns / NS_PER_MS > planner->time_ns / NS_PER_MS)
        SCRIPT_STEP(planner->writer, STEP_TIME, time_ns / NS_PER_MS - planner->time_ns / NS_PER_MS);
    planner->time_ns = MAX(planner->time_ns, time_ns);
    planner->started = true;
}

/* Returns the slot plus one, or 0 for a block that the trace never saw allocated. */
static uint32_t take_block(struct planner *planner, const struct trace_heap_event *event,
                           struct large_block **large)
{
    void *slot = NULL;
    g_hash_table_steal_extended(planner->live, GSIZE_TO_POINTER(event->address), NULL, &slot);
    *large = large_blocks_take(planner->large, event->address, event->time_ns);
    return GPOINTER_TO_UINT(slot);
}

static void free_slot(struct planner *planner, uint32_t slot_plus_one, struct large_block *large)
{
    g_free(large);
    if (slot_plus_one == 0)
        return;
    SCRIPT_STEP(planner->writer, STEP_FREE, slot_plus_one - 1);
    numbers_give_back(&planner->slots, slot_plus_one - 1);
    planner->plan->calls++;
}

static void allocate(struct planner *planner, const struct trace_heap_event *event, unsigned step,
                     uint32_t slot, struct large_block *resized)
{
    GHashTable *chosen = planner->request->chosen_stacks;
    size_t field_count = step == STEP_ALIGNED ? 3 : 2;
    if (chosen != NULL && g_hash_table_contains(chosen, GUINT_TO_POINTER(event->stack))) {
        step |= STEP_CHOSEN;
        planner->plan->chosen_allocations++;
    }
    uint64_t fields[] = {slot, event->size, MIN(event->alignment_log2, 63)};
    script_write(planner->writer, step, fields, field_count);
    g_hash_table_insert(planner->live, GSIZE_TO_POINTER(event->address),
                        GUINT_TO_POINTER(slot + 1));
    large_blocks_add(planner->large, event, slot, resized);
    planner->plan->calls++;
}

static void end_resize(struct planner *planner, const struct trace_heap_event *event,
                       struct thread_state *state)
{
    uint32_t slot_plus_one = state->resizing;
    struct large_block *large = g_steal_pointer(&state->large);
    state->resizing = 0;
    if (event->tag == TRACE_RESIZE_FREED) {
        free_slot(planner, slot_plus_one, large);
    } else if (event->tag == TRACE_RESIZE_FAILED) {
        g_hash_table_insert(planner->live, GSIZE_TO_POINTER(state->resizing_address),
                            GUINT_TO_POINTER(slot_plus_one));
        large_blocks_put_back(planner->large, large);
    } else if (slot_plus_one == 0) {
        allocate(planner, event, STEP_MALLOC, numbers_take(&planner->slots), large);
    } else {
        allocate(planner, event, STEP_REALLOC, slot_plus_one - 1, large);
    }
}

static void plan_heap_event(struct planner *planner, const struct trace_heap_event *event,
                            struct thread_state *state)
{
    struct large_block *large;
    switch (event->tag) {
    case TRACE_FREE: {
        uint32_t slot_plus_one = take_block(planner, event, &large);
        free_slot(planner, slot_plus_one, large);
        break;
    }
    case TRACE_MALLOC:
        allocate(planner, event, STEP_MALLOC, numbers_take(&planner->slots), NULL);
        break;
    case TRACE_CALLOC:
        allocate(planner, event, STEP_CALLOC, numbers_take(&planner->slots), NULL);
        break;
    case TRACE_ALIGNED:
        allocate(planner, event, STEP_ALIGNED, numbers_take(&planner->slots), NULL);
        break;
    case TRACE_RESIZE_BEGIN:
        g_free(state->large);
        state->resizing = take_block(planner, event, &state->large);
        state->resizing_address = event->address;
        break;
    default:
        end_resize(planner, event, state);
    }
}

static void plan_heap(struct planner *planner, const struct trace_record *record)
{
    const struct trace_heap_batch *batch = &record->heap;
    struct thread_state *state = state_of(planner, record->thread);
    size_t frees = 0;
    while (frees < batch->count && batch->events[frees].tag == TRACE_FREE)
        frees++;
    replay_threads_enter(planner->threads, record->thread, frees == batch->count);
    state->trim_until_ns = 0;
    for (size_t i = 0; i < batch->count; i++) {
        advance_clock(planner, batch->events[i].time_ns);
        plan_heap_event(planner, &batch->events[i], state);
    }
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
    struct thread_state *state = state_of(planner, record->thread);
    if (!stack_is_in_trim(code, record->mapping.stack))
        return;
    bool continues = record->time_ns < state->trim_until_ns;
    state->trim_until_ns = record->time_ns + TRIM_GAP_NS;
    if (continues)
        return;
    replay_threads_settle(planner->threads);
    script_write(planner->writer, STEP_TRIM, NULL, 0);
}

/* Returns whether it reached the requested moment. */
static bool plan_records(struct planner *planner, struct trace_reader *reader,
                         const struct ancestor *line)
{
    for (const struct trace_record *record; (record = trace_reader_next(reader)) != NULL;) {
        progress_update("Planning the replay", (1 + trace_reader_progress(reader)) / 2);
        if (record->process != line->process || record->tag == TRACE_NOTE ||
            record->tag == TRACE_END)
            continue;
        if (record->tag == TRACE_MALLOC) {
            plan_heap(planner, record);
            continue;
        }
        advance_clock(planner, record->time_ns);
        if (record->tag == TRACE_MADVISE || record->tag == TRACE_BRK) {
            plan_release(planner, record, trace_reader_code(reader));
        } else if (record->tag == TRACE_THREAD_END) {
            replay_threads_end(planner->threads, record->thread);
        } else if (record->tag == TRACE_FORK && record->id == line->fork) {
            replay_threads_fork(planner->threads, record->thread);
            g_hash_table_remove_all(planner->states);
            line++;
        } else if (record->tag == TRACE_SNAPSHOT) {
            large_blocks_observe(planner->large, &record->snapshot, record->time_ns);
            if (record->id == planner->request->snapshot)
                return true;
        }
    }
    return planner->request->snapshot == 0;
}

bool plan_replay(struct trace_file *file, const struct plan_request *request, struct plan *plan,
                 GError **error)
{
    *plan = (struct plan){.script_fd = -1};
    struct planner planner = {.request = request, .plan = plan, .writer = script_writer_new(error)};
    if (planner.writer == NULL)
        return false;
    planner.large = large_blocks_new(request->peak_resident_bytes);
    g_autoptr(GArray) line = survey_trace(file, request->process, planner.large);
    large_blocks_restart(planner.large, planner.writer);
    planner.threads = replay_threads_new(planner.writer);
    planner.live = g_hash_table_new(NULL, NULL);
    planner.states = g_hash_table_new_full(NULL, NULL, NULL, thread_state_free);

    struct trace_reader *reader = trace_reader_new(file);
    if (plan_records(&planner, reader, &g_array_index(line, struct ancestor, 0))) {
        large_blocks_finish(planner.large, planner.time_ns);
        replay_threads_settle(planner.threads);
        struct script_header header = {planner.slots.count, replay_threads_count(planner.threads)};
        plan->overhead_bytes = header.slots * SLOT_BYTES + header.workers * WORKER_BYTES;
        plan->script_fd = script_writer_finish(planner.writer, header, error);
    } else {
        fail(error, "%s ends before that moment; choose an earlier one with --at", file->path);
    }
    progress_end();
    trace_reader_free(reader);
    g_hash_table_unref(planner.states);
    g_hash_table_unref(planner.live);
    g_free(planner.slots.idle);
    replay_threads_free(planner.threads);
    large_blocks_free(planner.large);
    script_writer_free(planner.writer);
    return plan->script_fd >= 0;
}
