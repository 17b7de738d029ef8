#include "common/model/pymalloc.h"

#include "common/model/sweep_step.h"

enum { ARENA_BYTES = 1 << 20, OLD_ARENA_BYTES = 256 << 10 /* up to Python 3.9 */ };

/* malloc's own mappings are made inside the allocator, and pymalloc's are not. */
bool pymalloc_is_arena(const struct process *process, const struct segment *segment)
{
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
