#include "common/model/pymalloc.h"

#include "common/model/sample.h"
#include "common/model/sweep_step.h"

enum { ARENA_BYTES = 1 << 20, OLD_ARENA_BYTES = 256 << 10 /* up to Python 3.9 */ };
enum { LARGEST_OBJECT_BYTES = 512 };

/* An arena with no more objects in the sample than this may as well have had none. */
enum { LONE_OBJECTS = 2 };

/* A trace of format 2 does not say which mappings are arenas. malloc's own are made inside the
 * allocator, and pymalloc's are not. */
bool pymalloc_is_arena(const struct process *process, const struct segment *segment)
{
    if (segment != NULL && segment->origin == SEGMENT_BY_PYMALLOC)
        return true;
    return (process->image.flags & TRACE_PROCESS_OBJECTS) && segment != NULL &&
           segment->origin == SEGMENT_BY_PROGRAM && segment != process->space.brk &&
           (segment->size_bytes == ARENA_BYTES || segment->size_bytes == OLD_ARENA_BYTES);
}

/* A stack may have several shares. Each takes its part of what is left, so they add up exactly. */
static void share_arena(struct sweep *sweep, const GArray *shares,
                        const struct heap_contents *contents)
{
    const struct step_pins *all = (const struct step_pins *)shares->data;
    uint64_t free_bytes = contents->pinned_bytes, weight = 0;
    bool sole = true;
    for (guint i = 0; i < shares->len; i++) {
        free_bytes -= all[i].pins.pinned_bytes;
        weight += all[i].pins.resident_bytes + 1;
        sole &= all[i].stack == all[0].stack;
    }
    for (guint i = 0; i < shares->len; i++) {
        struct stack_pins *pins = &sweep->pins[all[i].stack];
        uint64_t own_weight = all[i].pins.resident_bytes + 1;
        uint64_t part = free_bytes * own_weight / weight;
        free_bytes -= part;
        weight -= own_weight;
        pins->pinned_bytes += part;
        pins->pymalloc_bytes += part + all[i].pins.pinned_bytes;
        pins->sole_bytes -= all[i].pins.sole_bytes;
    }
    if (sole && shares->len > 0)
        sweep->pins[all[0].stack].sole_bytes +=
            contents->live_bytes + contents->padding_bytes + contents->pinned_bytes;
}

struct heap_contents pymalloc_sweep(struct sweep *sweep, uint64_t start, uint64_t end,
                                    uint64_t segment_id)
{
    g_autoptr(GArray) shares = g_array_new(FALSE, FALSE, sizeof(struct step_pins));
    uint64_t header_bytes = sweep->options.header_bytes;
    sweep->options.header_bytes = 0;
    sweep->shares = sweep_has_block(sweep, start, end) ? shares : NULL;
    struct heap_contents contents = sweep_heap(sweep, start, end, segment_id);
    sweep->shares = NULL;
    sweep->options.header_bytes = header_bytes;
    share_arena(sweep, shares, &contents);
    return contents;
}

void arena_estimate_init(struct arena_estimate *estimate, uint64_t rate)
{
    *estimate = (struct arena_estimate){rate, 0, g_array_new(FALSE, FALSE, sizeof(uint32_t))};
}

/* Moves the sweep past the blocks below `end`, counts them as resident, and returns them. */
static GPtrArray *take_objects(struct sweep *sweep, uint64_t rate, uint64_t end)
{
    GPtrArray *objects = g_ptr_array_new();
    for (const struct placed_block *placed;
         (placed = block_cursor_peek(&sweep->blocks)) != NULL && placed->address < end;
         sweep->blocks.at++) {
        sweep->pins[placed->block->stack].resident_bytes += rate * placed->block->size_bytes;
        g_ptr_array_add(objects, (void *)placed->block);
    }
    return objects;
}

static void pin(struct sweep *sweep, uint32_t stack, uint64_t bytes)
{
    sweep->pins[stack].pinned_bytes += bytes;
    sweep->pins[stack].pymalloc_bytes += bytes;
}

/* The part of `bytes` for one of `count` equal sharers. The parts add up exactly. */
static uint64_t equal_part(uint64_t bytes, uint64_t count, uint64_t index)
{
    return bytes / count + (index < bytes % count);
}

struct heap_contents arena_estimate_add(struct arena_estimate *estimate, struct sweep *sweep,
                                        uint64_t start, uint64_t end, uint64_t segment_id)
{
    sweep_has_block(sweep, start, end);
    g_autoptr(GPtrArray) objects = take_objects(sweep, estimate->rate, end);
    const struct block *const *all = (const struct block *const *)objects->pdata;
    struct heap_contents contents = {.live_blocks = estimate->rate * objects->len};
    uint64_t slack_bytes = 0;
    for (guint i = 0; i < objects->len; i++) {
        contents.requested_bytes += estimate->rate * all[i]->size_bytes;
        slack_bytes += estimate->rate * all[i]->slack_bytes;
    }
    uint64_t resident_bytes = run_cursor_count(&sweep->hole_runs, start, end);
    uint64_t pages = resident_bytes / sweep->options.page_bytes;
    contents.live_bytes = MIN(contents.requested_bytes, resident_bytes);
    contents.padding_bytes = MIN(slack_bytes, resident_bytes - contents.live_bytes);
    contents.pinned_bytes = resident_bytes - contents.live_bytes - contents.padding_bytes;

    estimate->unseen_bytes += objects->len == 0 ? contents.pinned_bytes : 0;
    bool all_own = true;
    for (guint i = 0; i < objects->len; i++) {
        pin(sweep, all[i]->stack, equal_part(contents.pinned_bytes, objects->len, i));
        all_own &= all[i]->id > sweep->options.last_inherited_id;
        if (objects->len <= LONE_OBJECTS)
            g_array_append_val(estimate->lone_stacks, all[i]->stack);
    }
    contents.own_page_bytes = all_own ? resident_bytes : 0;
    sweep_evenly(sweep, start, end, segment_id,
                 (resident_bytes - contents.pinned_bytes) / MAX(pages, 1));
    return contents;
}

void arena_estimate_finish(struct arena_estimate *estimate, struct sweep *sweep)
{
    g_autoptr(GArray) stacks = g_steal_pointer(&estimate->lone_stacks);
    if (stacks->len == 0 && estimate->unseen_bytes > 0 && sweep->options.stack_count > 0)
        pin(sweep, 0, estimate->unseen_bytes);
    for (guint i = 0; i < stacks->len; i++)
        pin(sweep, g_array_index(stacks, uint32_t, i),
            equal_part(estimate->unseen_bytes, stacks->len, i));
}

uint64_t pymalloc_error(uint64_t rate, uint64_t bytes)
{
    return rate > 1 ? sample_error(rate, LARGEST_OBJECT_BYTES, bytes) : 0;
}

bool pymalloc_pass_objects(struct sweep *sweep, uint64_t rate, uint64_t end)
{
    if (!block_cursor_peek(&sweep->blocks)->block->is_object)
        return false;
    g_ptr_array_unref(take_objects(sweep, rate, end));
    return true;
}
