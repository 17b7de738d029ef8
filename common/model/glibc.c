#include "common/model/glibc.h"

#include "schema/allocators.h"

enum {
    ARENA_HEAP_BYTES = 64 << 20,
    FULL_HEAP_SLACK_BYTES =
        1 << 20, /* an arena gets another heap only when its last is this full */
    THREAD_STACK_BYTES = 8 << 20,
    MAX_GUARD_BYTES = 64 << 10,
};

enum memory_type glibc_type_by_shape(const struct trace_region *low,
                                     const struct trace_region *high)
{
    if (is_committed(low->flags) && !(high->flags & RANGE_ACCESS) &&
        low->start % ARENA_HEAP_BYTES == 0 && high->end - low->start == ARENA_HEAP_BYTES)
        return MEMORY_HEAP;
    if (!(low->flags & RANGE_ACCESS) && low->end - low->start <= MAX_GUARD_BYTES &&
        is_committed(high->flags) && high->end - high->start == THREAD_STACK_BYTES)
        return MEMORY_STACK;
    return MEMORY_ANONYMOUS;
}

bool glibc_raises_threshold(const struct segment *segment)
{
    return segment->holds_blocks && !segment->is_arena &&
           segment->size_bytes <= GLIBC_MOST_MMAP_THRESHOLD_BYTES;
}

const struct trace_malloc_heap *glibc_stated_heap(const struct trace_malloc_state *state,
                                                  uint64_t start, uint64_t end)
{
    size_t count = state != NULL ? state->heap_count : 0, low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (state->heaps[middle].end <= start)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && state->heaps[low].start < end ? &state->heaps[low] : NULL;
}

static bool uses_glibc(const struct process *process)
{
    return strcmp(process->image.allocator, "glibc") == 0;
}

uint64_t glibc_header_bytes(const struct process *process)
{
    return uses_glibc(process) ? process->image.pointer_bytes : 0;
}

/* free() itself returns a top that reaches the trim threshold, which is twice the mmap threshold
 * unless the user set one. So a longer run must be ordinary free chunks, cut off from the top by
 * one held in a thread's cache. */
uint64_t glibc_arena_top_bytes(const struct process *process, const struct segment *segment,
                               const struct heap_contents *contents)
{
    if (!segment->is_arena || !uses_glibc(process) ||
        segment->mapped_bytes - segment->committed_bytes <= FULL_HEAP_SLACK_BYTES)
        return 0;
    const char *settings = process->image.allocator_settings;
    bool tuned = strcasestr(settings, "trim_threshold") || strcasestr(settings, "top_pad");
    uint64_t threshold_bytes = 2 * (process->space.largest_freed_chunk + GLIBC_THRESHOLD_BYTES);
    return tuned || contents->tail_bytes <= threshold_bytes ? contents->releasable_tail_bytes : 0;
}
