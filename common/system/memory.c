#include "common/system/memory.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/system/spans.h"

enum { CACHED_PAGES = 1024, WINDOW_BYTES = 256 << 10, CALL_BYTES = 2 << 20, CALL_PAGES = 512 };

struct memory {
    unsigned pointer_bytes;

    GArray *pieces; /* NULL for a live process */
    size_t last_piece;
    uint8_t *room; /* of a copy */
    size_t room_bytes;

    int mem, pagemap;
    struct memory_piece *pages; /* by page number; without bytes if not held */
    uint8_t *page_contents, *window;
    struct span listed; /* what `runs` describes */
    GArray *runs;
    size_t next_run;
    GArray *page_runs;         /* for asking about a few pages */
    struct memory_piece ahead; /* what was read beyond the page that was asked for */
    uint8_t *ahead_contents;
    struct span last_read;

    GArray *held;     /* struct span; this and the rest only for a stopped process */
    GArray *unshared; /* struct span: pages that no other process maps; NULL once it has resumed */
    pid_t thread;
};

struct memory *memory_live(int mem, int pagemap, unsigned pointer_bytes)
{
    struct memory *memory = g_new(struct memory, 1);
    *memory = (struct memory){
        .pointer_bytes = pointer_bytes,
        .mem = mem,
        .pagemap = pagemap,
        .pages = g_new0(struct memory_piece, CACHED_PAGES),
        .page_contents = g_malloc(CACHED_PAGES * page_bytes()),
        .window = g_malloc(WINDOW_BYTES),
        .ahead_contents = g_malloc(WINDOW_BYTES),
        .runs = spans_new(),
        .page_runs = spans_new(),
    };
    return memory;
}

struct memory *memory_of_pieces(GArray *pieces, unsigned pointer_bytes)
{
    struct memory *memory = g_new(struct memory, 1);
    *memory = (struct memory){.pointer_bytes = pointer_bytes, .pieces = g_array_ref(pieces)};
    return memory;
}

void memory_free(struct memory *memory)
{
    if (memory == NULL)
        return;
    if (memory->room != NULL)
        munmap(memory->room, memory->room_bytes);
    g_array_unref(memory->pieces != NULL ? memory->pieces : memory->runs);
    g_clear_pointer(&memory->page_runs, g_array_unref);
    g_clear_pointer(&memory->held, g_array_unref);
    g_clear_pointer(&memory->unshared, g_array_unref);
    g_free(memory->ahead_contents);
    g_free(memory->pages);
    g_free(memory->page_contents);
    g_free(memory->window);
    g_free(memory);
}

void memory_forget(struct memory *memory)
{
    memory->listed = (struct span){0};
    memory->ahead = (struct memory_piece){0};
    if (memory->pages != NULL)
        memset(memory->pages, 0, CACHED_PAGES * sizeof *memory->pages);
}

unsigned memory_pointer_bytes(const struct memory *memory)
{
    return memory->pointer_bytes;
}

/* Reading */

/* The first piece that ends after `address`, or NULL. */
static const struct memory_piece *piece_from(struct memory *memory, uint64_t address)
{
    const struct memory_piece *pieces = (void *)memory->pieces->data;
    size_t low = 0, high = memory->pieces->len, last = memory->last_piece;
    if (last < high && address >= pieces[last].start && address < pieces[last].end)
        return &pieces[last];
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (pieces[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    memory->last_piece = low;
    return low < memory->pieces->len ? &pieces[low] : NULL;
}

static struct span whole_pages(struct span range)
{
    uint64_t mask = page_bytes() - 1;
    return (struct span){range.start & ~mask, (range.end + mask) & ~mask};
}

/* Shortens `run` to pages that are all like its first, and returns whether no other process maps
 * those. */
static bool is_exclusive(int pagemap, struct span *run)
{
    enum { EXCLUSIVE_BIT = 56 };
    uint64_t entries[CALL_PAGES], page = page_bytes(), first = run->start / page;
    size_t count = MIN((run->end - 1) / page + 1 - first, CALL_PAGES), alike = 1;
    size_t size = count * sizeof *entries;
    if (pread(pagemap, faulted_in(entries, size), size, (off_t)(first * sizeof *entries)) !=
        (ssize_t)size)
        return false;
    while (alike < count && !((entries[alike] ^ entries[0]) >> EXCLUSIVE_BIT & 1))
        alike++;
    run->end = MIN(run->end, (first + alike) * page);
    return entries[0] >> EXCLUSIVE_BIT & 1;
}

/* process_vm_readv copies once where `mem` copies twice. But it cannot read protected pages, and it
 * pins what it reads, which gives a forked process its own copy of each page that it shared. */
static ssize_t read_much(const struct memory *live, pid_t thread, struct span run, uint8_t *out)
{
    uint64_t run_bytes = run.end - run.start;
    bool is_unshared = live->unshared != NULL && spans_overlap(live->unshared, run) == run_bytes;
    bool may_pin = thread != 0 &&
                   (is_unshared || (run_bytes > page_bytes() && is_exclusive(live->pagemap, &run)));
    size_t wanted = MIN(run.end - run.start, CALL_BYTES);
    struct iovec here = {faulted_in(out, wanted), wanted};
    struct iovec there = {(void *)(uintptr_t)run.start, here.iov_len};
    ssize_t size = may_pin ? process_vm_readv(thread, &here, 1, &there, 1, 0) : -1;
    return size > 0 ? size : pread(live->mem, out, here.iov_len, (off_t)run.start);
}

/* The first span of a stopped process's contents that ends after `address`, or NULL. */
static const struct span *held_from(const struct memory *memory, uint64_t address)
{
    size_t index = spans_search(memory->held, address);
    return index < memory->held->len ? &g_array_index(memory->held, struct span, index) : NULL;
}

/* Where the contents that start with `range` end, within it; at its start if there are none. */
static uint64_t held_end(struct memory *memory, struct span range)
{
    const struct span *held = NULL;
    if (memory->held != NULL)
        held = held_from(memory, range.start);
    else if (residency_read(memory->pagemap, range, memory->page_runs) &&
             memory->page_runs->len > 0)
        held = &g_array_index(memory->page_runs, struct span, 0);
    return held != NULL && held->start <= range.start ? MIN(held->end, range.end) : range.start;
}

/* Reads from the start of a page. A reader that goes upwards gets twice as much each time. */
static struct memory_piece read_pages(struct memory *memory, uint64_t start, uint8_t *one_page)
{
    struct span last = memory->last_read;
    uint64_t page = page_bytes(),
             wanted = start - last.end <= page ? 2 * (last.end - last.start) : 0;
    struct span range = {start, start + CLAMP(wanted, page, WINDOW_BYTES)};
    range.end = held_end(memory, range);
    uint8_t *bytes = range.end - start > page ? memory->ahead_contents : one_page;
    if (bytes == memory->ahead_contents)
        memory->ahead = (struct memory_piece){0};
    ssize_t size = range.end > start ? read_much(memory, memory->thread, range, bytes) : 0;
    if (size < (ssize_t)page)
        return (struct memory_piece){start, start + page, NULL};
    memory->last_read = (struct span){start, start + (size_t)size};
    return (struct memory_piece){start, memory->last_read.end, bytes};
}

static const struct memory_piece *live_page(struct memory *memory, uint64_t address)
{
    size_t size = page_bytes(), slot = (address >> __builtin_ctzl(size)) % CACHED_PAGES;
    struct span range = {address & -size, (address & -size) + size};
    struct memory_piece *page = &memory->pages[slot];
    if (page->start == range.start && page->end == range.end)
        return page;
    struct memory_piece read = read_pages(memory, range.start, memory->page_contents + slot * size);
    if (read.bytes == memory->ahead_contents)
        page = &memory->ahead;
    *page = read;
    return page;
}

static inline const struct memory_piece *piece_for(struct memory *memory, uint64_t address)
{
    if (address >= memory->ahead.start && address < memory->ahead.end)
        return &memory->ahead;
    return memory->pieces != NULL ? piece_from(memory, address) : live_page(memory, address);
}

bool memory_read(struct memory *memory, uint64_t address, void *out, size_t size)
{
    bool whole = true;
    for (uint8_t *next = out; size > 0;) {
        const struct memory_piece *piece = piece_for(memory, address);
        bool inside = piece != NULL && address >= piece->start;
        size_t part =
            piece != NULL ? MIN(size, (inside ? piece->end : piece->start) - address) : size;
        if (inside && piece->bytes != NULL) {
            memcpy(next, piece->bytes + (address - piece->start), part);
        } else {
            memset(next, 0, part);
            whole = false;
        }
        next += part;
        address += part;
        size -= part;
    }
    return whole;
}

uint64_t memory_word(struct memory *memory, uint64_t address)
{
    const struct memory_piece *piece = piece_for(memory, address);
    if (piece != NULL && piece->bytes != NULL && address >= piece->start &&
        piece->end - address >= sizeof(uint64_t))
        return word_from(piece->bytes + (address - piece->start), memory->pointer_bytes);
    uint8_t bytes[sizeof(uint64_t)];
    return memory_read(memory, address, bytes, memory->pointer_bytes)
               ? word_from(bytes, memory->pointer_bytes)
               : 0;
}

/* The first resident run that ends inside or after `rest`, or NULL. */
static const struct span *live_run(struct memory *memory, struct span rest)
{
    if (memory->held != NULL)
        return held_from(memory, rest.start);
    struct span range = whole_pages(rest);
    if (range.end != memory->listed.end || range.start < memory->listed.start) {
        residency_read(memory->pagemap, range, memory->runs);
        memory->next_run = 0;
    }
    memory->listed = range;
    for (; memory->next_run < memory->runs->len; memory->next_run++) {
        const struct span *run = &g_array_index(memory->runs, struct span, memory->next_run);
        if (run->end > rest.start)
            return run;
    }
    return NULL;
}

bool memory_next_held(struct memory *memory, struct span *rest, struct span *held)
{
    if (rest->start >= rest->end)
        return false;
    const struct memory_piece *piece =
        memory->pieces != NULL ? piece_from(memory, rest->start) : NULL;
    const struct span *run = memory->pieces == NULL ? live_run(memory, *rest) : NULL;
    if (piece == NULL && run == NULL)
        return false;
    *held = run != NULL ? *run : (struct span){piece->start, piece->end};
    *held = (struct span){MAX(held->start, rest->start), MIN(held->end, rest->end)};
    rest->start = held->end;
    return held->start < held->end;
}

static bool next_live(struct memory *memory, struct span *rest, struct memory_piece *piece)
{
    for (struct span run; memory_next_held(memory, rest, &run);) {
        run.end = MIN(run.end, run.start + WINDOW_BYTES);
        ssize_t size = read_much(memory, memory->thread, run, memory->window);
        rest->start = size > 0 ? run.start + (size_t)size : (run.start | (page_bytes() - 1)) + 1;
        *piece = (struct memory_piece){run.start, rest->start, memory->window};
        if (size > 0)
            return true;
    }
    return false;
}

bool memory_next(struct memory *memory, struct span *rest, struct memory_piece *piece)
{
    if (memory->pieces == NULL)
        return next_live(memory, rest, piece);
    struct span held;
    if (!memory_next_held(memory, rest, &held))
        return false;
    const struct memory_piece *found = piece_from(memory, held.start);
    *piece =
        (struct memory_piece){held.start, held.end, found->bytes + (held.start - found->start)};
    return true;
}

/* Copying */

/* Appends the parts of `ranges` that have contents to `runs`, and returns their size. */
static size_t list_contents(struct memory *live, const GArray *ranges, GArray *runs)
{
    live->listed = (struct span){0};
    for (size_t i = 0; i < ranges->len; i++) {
        contents_read(live->pagemap, g_array_index(ranges, struct span, i), live->runs);
        g_array_append_vals(runs, live->runs->data, live->runs->len);
    }
    return spans_bytes(runs);
}

struct memory *memory_stopped(const struct proc *proc, unsigned pointer_bytes,
                              const struct map *map, const GArray *ranges, pid_t thread)
{
    struct memory *memory = memory_live(proc->mem, proc->pagemap, pointer_bytes);
    memory->held = spans_new();
    memory->unshared = spans_new();
    memory->thread = thread;
    list_contents(memory, ranges, memory->held);
    for (const struct region *at = map->regions; at < map->regions + map->count; at++)
        if (at->bytes[REGION_RSS] > 0 && at->bytes[REGION_PSS] == at->bytes[REGION_RSS] &&
            at->bytes[REGION_SWAP] == 0)
            spans_add(memory->unshared, (struct span){at->start, at->end});
    return memory;
}

void memory_resumed(struct memory *stopped)
{
    g_clear_pointer(&stopped->unshared, g_array_unref);
}

static bool make_room(struct memory *copy, size_t size)
{
    if (size <= copy->room_bytes)
        return true;
    void *room = copy->room != NULL
                     ? mremap(copy->room, copy->room_bytes, size, MREMAP_MAYMOVE)
                     : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return false;
    madvise(room, size, MADV_HUGEPAGE); /* several times faster to fault in */
    faulted_in((uint8_t *)room + copy->room_bytes, size - copy->room_bytes);
    copy->room = room;
    copy->room_bytes = size;
    return true;
}

struct memory *memory_prepare_copy(struct memory *live, const GArray *ranges)
{
    g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(struct memory_piece));
    g_autoptr(GArray) runs = spans_new();
    struct memory *copy = memory_of_pieces(pieces, live->pointer_bytes);
    make_room(copy, list_contents(live, ranges, runs));
    return copy;
}

bool memory_copy(struct memory *copy, struct memory *live, const GArray *ranges, pid_t thread)
{
    g_autoptr(GArray) runs = spans_new();
    g_array_set_size(copy->pieces, 0);
    if (!make_room(copy, list_contents(live, ranges, runs)))
        return false;
    uint8_t *next = copy->room;
    for (size_t i = 0; i < runs->len; i++) {
        for (struct span run = g_array_index(runs, struct span, i); run.start < run.end;) {
            ssize_t size = read_much(live, thread, run, next);
            struct memory_piece piece = {run.start, run.start + (size_t)size, next};
            run.start = size > 0 ? piece.end : run.start + page_bytes();
            if (size > 0) {
                g_array_append_val(copy->pieces, piece);
                next += size;
            }
        }
    }
    return true;
}
