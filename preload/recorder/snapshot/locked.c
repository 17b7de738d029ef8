#include "preload/recorder/snapshot/locked.h"

#include "preload/recorder/snapshot/blank.h"

enum { SAMPLED_PAGES = 2048 };

struct sampler {
    const struct proc *proc;
    uint64_t stride_bytes;
    uint8_t *page;
    GRand *random; /* evenly spaced pages could fall in step with the program's own layout */
};

void lock_calls_add(struct lock_calls *calls, struct lock_call call)
{
    calls->ranges[calls->count++ % G_N_ELEMENTS(calls->ranges)] = call;
}

/* A file's pages belong to the page cache, which every process shares. */
static bool is_locked_memory(const struct trace_region *region)
{
    return (region->flags & TRACE_REGION_LOCKED) && !(region->flags & TRACE_REGION_TRACER) &&
           region->usage.resident > 0 &&
           (region->usage.anonymous > 0 || (region->flags & TRACE_REGION_SHARED));
}

static enum trace_contents sample(const struct sampler *sampler, uint64_t start, uint64_t end)
{
    size_t size = page_bytes();
    uint64_t address = start + g_rand_int(sampler->random) % ((end - start) / size) * size;
    return page_contents(sampler->proc, address, sampler->page);
}

/* Where pages are locked as they are touched, those in RAM were all used. */
static void add_region(GArray *ranges, const struct sampler *sampler,
                       const struct trace_region *region)
{
    bool filled = !(region->flags & TRACE_REGION_LOCKED_ON_FAULT) &&
                  region->usage.resident == region->end - region->start;
    struct trace_locked *last = NULL;
    for (uint64_t start = region->start, end; start < region->end; start = end) {
        end = filled ? MIN(start + sampler->stride_bytes, region->end) : region->end;
        enum trace_contents contents = filled ? sample(sampler, start, end) : TRACE_CONTENTS_USED;
        if (last == NULL || last->contents != contents) {
            g_array_append_vals(ranges,
                                &(struct trace_locked){.address = start, .contents = contents}, 1);
            last = &g_array_index(ranges, struct trace_locked, ranges->len - 1);
        }
        last->size = end - last->address;
    }
}

GArray *locked_read(const struct proc *proc, const struct snapshot *snapshot)
{
    GArray *ranges = g_array_new(FALSE, FALSE, sizeof(struct trace_locked));
    const struct trace_region *regions = (void *)snapshot->regions->data;
    uint64_t pages = 0;
    for (guint i = 0; i < snapshot->regions->len; i++)
        pages += is_locked_memory(&regions[i]) ? regions[i].usage.resident / page_bytes() : 0;
    if (pages == 0)
        return ranges;

    struct sampler sampler = {proc, (pages / SAMPLED_PAGES + 1) * page_bytes(),
                              g_malloc(page_bytes()), g_rand_new_with_seed(0)};
    for (guint i = 0; i < snapshot->regions->len; i++)
        if (is_locked_memory(&regions[i]))
            add_region(ranges, &sampler, &regions[i]);
    g_free(sampler.page);
    g_rand_free(sampler.random);
    return ranges;
}

static void find_call(const struct lock_calls *calls, struct trace_locked *range)
{
    range->stack = calls->all_stack;
    range->by_mlockall = calls->all_stack != 0;
    for (uint32_t age = 1; age <= MIN(calls->count, G_N_ELEMENTS(calls->ranges)); age++) {
        const struct lock_call *call =
            &calls->ranges[(calls->count - age) % G_N_ELEMENTS(calls->ranges)];
        if (!range->by_mlockall && call->start < range->address + range->size &&
            range->address < call->end) {
            range->stack = call->stack;
            return;
        }
    }
}

void locked_write(const GArray *ranges, const struct lock_calls *calls, struct writer *writer)
{
    for (guint i = 0; i < ranges->len; i++) {
        struct trace_record record = {.tag = TRACE_LOCKED,
                                      .locked = g_array_index(ranges, struct trace_locked, i)};
        find_call(calls, &record.locked);
        writer_put(writer, &record);
    }
}
