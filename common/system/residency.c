#include "common/system/residency.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/system/proc.h"

/* From linux/fs.h, which may be older than the running kernel. */
struct scan_argument {
    uint64_t size, flags, start, end, walk_end, vector, vector_length, max_pages;
    uint64_t inverted, required, any_of, returned;
};

struct scanned_run {
    uint64_t start, end, categories;
};

#define SCAN_REQUEST _IOWR('f', 16, struct scan_argument)
enum {
    SCAN_PRESENT = 1 << 3,
    SCAN_SWAPPED = 1 << 4,
    SCAN_ZERO_PAGE = 1 << 5,
    SCAN_GUARD = 1 << 8,
    BATCH = 4096
};

#define ENTRY_PRESENT (UINT64_C(1) << 63)
#define ENTRY_SWAPPED (UINT64_C(1) << 62)

static void add_run(GArray *runs, uint64_t start, uint64_t end)
{
    struct span *last = runs->len > 0 ? &g_array_index(runs, struct span, runs->len - 1) : NULL;
    if (last != NULL && start <= last->end)
        last->end = MAX(last->end, end);
    else
        g_array_append_vals(runs, &(struct span){start, end}, 1);
}

static bool scan(int pagemap, struct span range, uint64_t categories, GArray *runs)
{
    struct scanned_run found[BATCH];
    while (range.start < range.end) {
        size_t most = MIN(BATCH, (range.end - range.start) / page_bytes() + 1);
        struct scan_argument argument = {
            .size = sizeof argument,
            .start = range.start,
            .end = range.end,
            .vector = (uintptr_t)faulted_in(found, most * sizeof *found),
            .vector_length = most,
            .inverted = SCAN_ZERO_PAGE,
            .required = SCAN_ZERO_PAGE,
            .any_of = categories,
            .returned = categories,
        };
        int count = ioctl(pagemap, SCAN_REQUEST, &argument);
        if (count < 0)
            return false;
        for (int i = 0; i < count; i++)
            add_run(runs, found[i].start, found[i].end);
        if (count == 0)
            break;
        /* walk_end can lag behind the results. */
        range.start = MAX(argument.walk_end, found[count - 1].end);
    }
    return true;
}

/* This way cannot tell the shared zero page from a page of the process's own. */
static bool read_entries(int pagemap, struct span range, uint64_t bits, GArray *runs)
{
    uint64_t entries[BATCH];
    uint64_t page = page_bytes();
    while (range.start < range.end) {
        size_t wanted = MIN(BATCH, (range.end - range.start) / page) * sizeof *entries;
        ssize_t size = pread(pagemap, faulted_in(entries, wanted), wanted,
                             (off_t)(range.start / page * sizeof *entries));
        if (size < (ssize_t)sizeof *entries)
            return false;
        for (size_t i = 0; i < (size_t)size / sizeof *entries; i++, range.start += page)
            if (entries[i] & bits)
                add_run(runs, range.start, range.start + page);
    }
    return true;
}

static bool read_runs(int pagemap, struct span range, bool with_swapped, GArray *runs)
{
    static _Atomic bool cannot_scan;
    g_array_set_size(runs, 0);
    if (pagemap < 0)
        return false;
    if (!cannot_scan && g_getenv("FRAGTRACE_NO_PAGEMAP_SCAN") == NULL) {
        if (scan(pagemap, range, SCAN_PRESENT | (with_swapped ? SCAN_SWAPPED : 0), runs))
            return true;
        cannot_scan = errno == ENOTTY;
        g_array_set_size(runs, 0);
    }
    return read_entries(pagemap, range, ENTRY_PRESENT | (with_swapped ? ENTRY_SWAPPED : 0), runs);
}

bool residency_read(int pagemap, struct span range, GArray *runs)
{
    return read_runs(pagemap, range, false, runs);
}

bool contents_read(int pagemap, struct span range, GArray *runs)
{
    return read_runs(pagemap, range, true, runs);
}

void guards_read(int pagemap, struct span range, GArray *runs)
{
    scan(pagemap, range, SCAN_GUARD, runs);
}
