#include "preload/recorder/snapshot/blank.h"

#include <unistd.h>

enum { SAMPLED_PAGES = 128, SMALLEST_PROCESS_BYTES = 16 << 20 };

enum trace_contents page_contents(const struct proc *proc, uint64_t address, uint8_t *page)
{
    size_t size = page_bytes();

    if (pread(proc->mem, faulted_in(page, size), size, (off_t)address) != (ssize_t)size)
        return TRACE_CONTENTS_UNKNOWN;
    bool blank = page[0] == 0 && memcmp(page, page + 1, size - 1) == 0;
    return blank ? TRACE_CONTENTS_BLANK : TRACE_CONTENTS_USED;
}

/* Reading a device's memory may have effects. */
static bool is_plain(const struct trace_region *region)
{
    return !(region->flags & (TRACE_REGION_FILE | TRACE_REGION_SHARED | TRACE_REGION_TRACER));
}

/* The runs of resident pages that lie in plain regions, and their total. */
static GArray *plain_runs(const struct snapshot *snapshot, uint64_t *bytes)
{
    GArray *plain = g_array_new(FALSE, FALSE, sizeof(struct page_run));
    const struct page_run *run = (void *)snapshot->runs->data, *end = run + snapshot->runs->len;

    for (guint i = 0; i < snapshot->regions->len; i++) {
        const struct trace_region *region =
            &g_array_index(snapshot->regions, struct trace_region, i);
        while (run < end && run->end <= region->start)
            run++;
        for (const struct page_run *each = run;
             is_plain(region) && each < end && each->start < region->end; each++) {
            struct page_run part = {MAX(each->start, region->start), MIN(each->end, region->end)};
            g_array_append_val(plain, part);
            *bytes += part.end - part.start;
        }
    }
    return plain;
}

GArray *blank_read(const struct proc *proc, const struct snapshot *snapshot)
{
    GArray *blank = g_array_new(FALSE, FALSE, sizeof(struct trace_blank_page));
    if (snapshot->kernel.resident_bytes < SMALLEST_PROCESS_BYTES || snapshot->runs == NULL)
        return blank;
    uint64_t bytes = 0, passed_bytes = 0, size = page_bytes();
    g_autoptr(GArray) runs = plain_runs(snapshot, &bytes);
    uint64_t stride = (bytes / size / SAMPLED_PAGES + 1) * size;
    g_autofree uint8_t *page = g_malloc(size);
    /* Evenly spaced pages could fall in step with the program's own layout. */
    g_autoptr(GRand) random = g_rand_new_with_seed(0);
    const struct page_run *run = (const struct page_run *)runs->data;

    for (uint64_t start = 0; bytes >= SMALLEST_PROCESS_BYTES && start < bytes; start += stride) {
        uint64_t weight_bytes = MIN(stride, bytes - start);
        uint64_t offset = start + g_rand_int(random) % (weight_bytes / size) * size;
        for (; passed_bytes + (run->end - run->start) <= offset; run++)
            passed_bytes += run->end - run->start;
        struct trace_blank_page found = {run->start + offset - passed_bytes, weight_bytes};
        if (page_contents(proc, found.address, page) == TRACE_CONTENTS_BLANK)
            g_array_append_val(blank, found);
    }
    return blank;
}
