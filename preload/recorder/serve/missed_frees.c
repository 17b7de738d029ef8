#include "preload/recorder/serve/missed_frees.h"

#include "preload/recorder/serve/drain.h"

enum { YOUNG_BITS = 16, MARGIN_BYTES = 16 << 20 };

void missed_frees_begin_reading(struct image *image)
{
    struct missed_frees *missed = &image->missed_frees;
    missed->credit_bytes = image->counters.usable_bytes;
    if (missed->are_possible && !missed->are_proved)
        missed->young = g_new0(struct young_block, 1 << YOUNG_BITS);
}

void missed_frees_end_reading(struct image *image)
{
    g_clear_pointer(&image->missed_frees.young, g_free);
}

static struct young_block *slot_of(const struct missed_frees *missed, uint64_t address)
{
    return &missed->young[address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - YOUNG_BITS)];
}

void missed_frees_add_block(struct missed_frees *missed, uint64_t address, uint64_t bytes)
{
    *slot_of(missed, address) = (struct young_block){address, bytes};
}

void missed_frees_release(struct missed_frees *missed, uint64_t address)
{
    struct young_block *slot = slot_of(missed, address);
    if (slot->address == address) {
        missed->credit_bytes += slot->bytes;
        *slot = (struct young_block){0};
    }
}

/* Estimates, and tables that changed while they were read, get a wide margin. */
static bool has_more_than_allocator(struct image *image, const struct snapshot *snapshot)
{
    const struct trace_slab_state *state = snapshot->slab_state;
    if ((snapshot->flags & TRACE_SNAPSHOT_EXACT) && image->counters.sampling.rate == 0)
        return drain_live_bytes(image) + state->cache_bytes > state->allocated_bytes;
    return at_least_zero(image->missed_frees.credit_bytes - rings_freed_bytes_now(&image->rings)) >
           2 * state->allocated_bytes + MARGIN_BYTES;
}

void missed_frees_check(struct image *image, struct snapshot *snapshot)
{
    struct missed_frees *missed = &image->missed_frees;
    if (missed->young != NULL && snapshot->slab_state != NULL &&
        has_more_than_allocator(image, snapshot)) {
        missed->are_proved = image->fate.incomplete = true;
        recording_note(image->recording, image->number, TRACE_NOTE_LOST_EVENTS,
                       "Process %d frees blocks through functions of its allocator whose names are "
                       "stripped, so the trace cannot tell which blocks are live. Run a build that "
                       "has symbols, or use `fragtrace inspect --heap`.",
                       image->pid);
    }
    if (missed->are_proved)
        snapshot->flags |= TRACE_SNAPSHOT_MISSED_FREES;
}
