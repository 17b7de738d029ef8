/* Finds the spans of gperftools' tcmalloc, 2.7 to 2.18, in a 64-bit process.
 *
 * Its static data has the table of size classes, a central list for each class, the list of
 * threads' caches, and the root of a map from pages to spans. A span's record is recycled without
 * being cleared, so it counts only where the map gives it for its own first page.
 */
#include "preload/recorder/heaps/slabs.h"

enum {
    MAX_CLASSES = 128,
    LARGEST_CLASS_BYTES = 256 << 10,
    ADDRESS_BITS = 48,
    LEAST_PAGE_SHIFT = 12,
    MOST_PAGE_SHIFT = 18,
    STATIC_REACH_BYTES = 4 << 20, /* of its other variables from the table of classes */
    LEAST_DATA_BYTES = 512 << 10, /* the root alone takes that */
    MAX_DATA_BYTES = 256 << 20,
    TABLE_ALIGNMENT = 64,
    CENTRAL_BYTES = 1216,
    TRANSFER_SLOTS = 64,
    MAX_CACHE_BYTES = 4176, /* its links come after its lists, of which releases have 96 or 128 */
};

enum location { IN_USE, KEPT, RETURNED };

struct span_record {
    uint64_t first_page, pages, next, previous, objects;
    uint16_t used;
    uint8_t class, flags; /* the location is in the two lowest bits */
};

/* From its class on; a lock comes before. */
struct central {
    uint64_t class;
    struct span_record full, partial; /* the heads of rings */
    uint64_t spans, free_objects;
    struct {
        uint64_t head, tail;
    } transfers[TRANSFER_SLOTS];
    uint32_t transfer_count;
};

/* A thread's cache starts with one for each class. */
struct cache_list {
    uint64_t head;
    uint32_t length, unused[3], slot_bytes;
};

struct tcmalloc {
    struct slab_heap *heap;
    uint32_t class_bytes[MAX_CLASSES];
    unsigned classes;
    struct span data;  /* where its static variables may lie */
    GArray *pointers;  /* struct pointer: the words there that may lead to its tables */
    uint64_t centrals; /* of class 0 */
    uint64_t root;     /* of the map */
    unsigned page_shift;
};

struct pointer {
    uint64_t place, target;
};

struct entry {
    uint64_t record, page;
};

/* Finding it */

static bool read_classes(struct tcmalloc *tcmalloc, uint64_t address)
{
    uint32_t *sizes = tcmalloc->class_bytes;
    memory_read(tcmalloc->heap->memory, address, sizes, sizeof tcmalloc->class_bytes);
    unsigned count = 1;
    while (count < MAX_CLASSES && sizes[count] > sizes[count - 1] && sizes[count] % 8 == 0)
        count++;
    tcmalloc->classes = count;
    return sizes[0] == 0 && sizes[count - 1] == LARGEST_CLASS_BYTES;
}

/* Where in `range` the classes' sizes are, as ints: 0, 8, 16 and so on. 0 if they are not. */
static uint64_t find_classes(struct tcmalloc *tcmalloc, struct span range)
{
    static const uint32_t start[] = {8, 16};
    for (struct memory_piece piece; memory_next(tcmalloc->heap->memory, &range, &piece);) {
        const uint8_t *end = piece.bytes + (piece.end - piece.start);
        for (const uint8_t *at = piece.bytes;
             (at = memmem(at, (size_t)(end - at), start, sizeof start)); at++) {
            uint64_t address = piece.start + (uint64_t)(at - piece.bytes) - sizeof *start;
            if (read_classes(tcmalloc, address))
                return address;
        }
    }
    return 0;
}

/* A module's variables start in its last region and go on in anonymous ones, which the kernel may
 * have merged with others. Empty unless they are large enough to be tcmalloc's. */
static struct span variables_of(const struct map *map, const struct region *region)
{
    struct span data = {region->start, region->end};
    if (!(region->flags & TRACE_REGION_FILE) || !(region->flags & TRACE_REGION_WRITE) ||
        (region->flags & TRACE_REGION_SHARED))
        return (struct span){0};
    for (const struct region *at = region + 1;
         at < map->regions + map->count && at->start == data.end && region_may_be_heap(at) &&
         !(at->flags & TRACE_REGION_FILE);
         at++)
        data.end = MIN(at->end, region->end + MAX_DATA_BYTES);
    return data.end - data.start >= LEAST_DATA_BYTES ? data : (struct span){0};
}

static bool find_data(struct tcmalloc *tcmalloc)
{
    const struct map *map = tcmalloc->heap->source->map;
    for (const struct region *at = map->regions; at < map->regions + map->count; at++) {
        struct span data = variables_of(map, at);
        uint64_t table = find_classes(tcmalloc, data);
        if (table == 0)
            continue;
        table &= -page_bytes();
        tcmalloc->data =
            (struct span){MAX(data.start + STATIC_REACH_BYTES, table) - STATIC_REACH_BYTES,
                          MIN(data.end, table + STATIC_REACH_BYTES)};
        return true;
    }
    return false;
}

static bool are_centrals(struct memory *memory, uint64_t address)
{
    for (uint64_t class = 0; class < 4; class ++) {
        uint64_t central = address + class * CENTRAL_BYTES,
                 ring = central + offsetof(struct central, full);
        uint64_t next = memory_word(memory, ring + offsetof(struct span_record, next));
        if (memory_word(memory, central) != class || next == 0)
            return false;
    }
    return true;
}

static void search_data(struct tcmalloc *tcmalloc)
{
    struct slab_heap *heap = tcmalloc->heap;
    struct span rest = tcmalloc->data;
    for (struct memory_piece piece; memory_next(heap->memory, &rest, &piece);) {
        for (uint64_t at = piece.start; at + sizeof at <= piece.end; at += sizeof at) {
            uint64_t word = word_from(piece.bytes + (at - piece.start), sizeof word);
            if (word == 1 && tcmalloc->centrals == 0 &&
                are_centrals(heap->memory, at - CENTRAL_BYTES))
                tcmalloc->centrals = at - CENTRAL_BYTES;
            if (word != 0 && word % TABLE_ALIGNMENT == 0 &&
                map_find(heap->source->map, word) != NULL)
                g_array_append_vals(tcmalloc->pointers, &(struct pointer){at, word}, 1);
        }
    }
}

static struct central read_central(const struct tcmalloc *tcmalloc, uint64_t class)
{
    struct central central;
    memory_read(tcmalloc->heap->memory, tcmalloc->centrals + class * CENTRAL_BYTES, &central,
                sizeof central);
    return central;
}

static unsigned leaf_bits(const struct tcmalloc *tcmalloc)
{
    return (ADDRESS_BITS - tcmalloc->page_shift + 1) / 2;
}

/* The size of a page follows from the address of a span's free object, or else from how many
 * objects fill it. */
static bool find_root_by(struct tcmalloc *tcmalloc, uint64_t address, struct span_record span)
{
    for (unsigned shift = LEAST_PAGE_SHIFT; shift <= MOST_PAGE_SHIFT; shift++)
        if (span.objects != 0
                ? (span.objects >> shift) - span.first_page < span.pages
                : (span.pages << shift) / tcmalloc->class_bytes[span.class] == span.used)
            tcmalloc->page_shift = shift;
    uint64_t leaf = span.first_page >> leaf_bits(tcmalloc);
    uint64_t index = span.first_page - (leaf << leaf_bits(tcmalloc));
    for (size_t i = 0; tcmalloc->page_shift != 0 && i < tcmalloc->pointers->len; i++) {
        struct pointer pointer = g_array_index(tcmalloc->pointers, struct pointer, i);
        uint64_t root = pointer.place - leaf * sizeof leaf;
        if (root >= tcmalloc->data.start && root <= pointer.place &&
            memory_word(tcmalloc->heap->memory, pointer.target + index * sizeof leaf) == address) {
            tcmalloc->root = root;
            return true;
        }
    }
    return false;
}

static bool find_root(struct tcmalloc *tcmalloc)
{
    for (unsigned class = 1; tcmalloc->centrals != 0 && class < tcmalloc->classes; class ++) {
        struct central central = read_central(tcmalloc, class);
        const uint64_t firsts[] = {central.partial.next, central.full.next};
        for (size_t i = 0; i < G_N_ELEMENTS(firsts); i++) {
            struct span_record span;
            memory_read(tcmalloc->heap->memory, firsts[i], &span, sizeof span);
            if (span.class == class && find_root_by(tcmalloc, firsts[i], span))
                return true;
        }
    }
    return false;
}

/* Spans */

static void add_table(struct slab_heap *heap, uint64_t address, uint64_t size_bytes)
{
    uint64_t start = address & -page_bytes();
    if (address < TRACE_ADDRESS_LIMIT / 2)
        spans_add(heap->tables,
                  (struct span){start, (address + size_bytes + page_bytes() - 1) & -page_bytes()});
}

static void list_leaf(const struct tcmalloc *tcmalloc, uint64_t leaf, uint64_t first_page,
                      GArray *entries)
{
    struct span rest = {leaf, leaf + (sizeof leaf << leaf_bits(tcmalloc))};
    uint64_t last = 0;
    add_table(tcmalloc->heap, rest.start, rest.end - rest.start);
    for (struct memory_piece piece; memory_next(tcmalloc->heap->memory, &rest, &piece);) {
        for (uint64_t at = piece.start; at + sizeof at <= piece.end; at += sizeof at) {
            struct entry entry = {word_from(piece.bytes + (at - piece.start), sizeof at),
                                  first_page + (at - leaf) / sizeof at};
            if (entry.record != 0 && entry.record != last)
                g_array_append_val(entries, entry);
            last = entry.record;
        }
    }
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return (a->record > b->record) - (a->record < b->record);
}

/* In the order of their records, which are then read in one pass. A leaf serves one place only. */
static GArray *list_entries(const struct tcmalloc *tcmalloc)
{
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct entry));
    uint64_t leaves = UINT64_C(1) << (ADDRESS_BITS - tcmalloc->page_shift - leaf_bits(tcmalloc));
    uint64_t most = spans_bytes(tcmalloc->heap->source->runs) / sizeof most;
    for (size_t i = 0; i < tcmalloc->pointers->len && entries->len <= most; i++) {
        struct pointer pointer = g_array_index(tcmalloc->pointers, struct pointer, i);
        uint64_t index = (pointer.place - tcmalloc->root) / sizeof index;
        if (index < leaves && slabs_go_on(tcmalloc->heap, entries->len * sizeof(struct entry)))
            list_leaf(tcmalloc, pointer.target, index << leaf_bits(tcmalloc), entries);
    }
    g_array_sort(entries, compare_entries);
    return entries;
}

/* Its list of free objects is left in `first_free`, to be followed in order of address. */
static void add_span(const struct tcmalloc *tcmalloc, struct span_record span)
{
    struct slab_heap *heap = tcmalloc->heap;
    uint64_t start = span.first_page << tcmalloc->page_shift,
             size = span.pages << tcmalloc->page_shift;
    enum location location = span.flags & 3;
    if (location != IN_USE) {
        slabs_add_span(heap, location == KEPT ? heap->dirty : heap->clean, start, size);
        if (location == KEPT)
            slabs_add_span(heap, heap->purgeable, start, size);
        return;
    }
    struct slab slab = {.start = start,
                        .end = start + size,
                        .first = start,
                        .slot_bytes = size,
                        .slots = 1,
                        .used = 1};
    if (span.class != 0) {
        slab.slot_bytes = span.class < tcmalloc->classes ? tcmalloc->class_bytes[span.class] : 0;
        slab.slots = slab.slot_bytes != 0 ? (uint32_t)(size / slab.slot_bytes) : 0;
        slab.used = span.used;
        slab.first_free = span.objects;
    }
    slabs_add(heap, slab);
}

/* Each central list counts its spans. */
static void add_spans(const struct tcmalloc *tcmalloc)
{
    struct slab_heap *heap = tcmalloc->heap;
    g_autoptr(GArray) entries = list_entries(tcmalloc);
    uint64_t counts[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < entries->len && slabs_go_on(heap, entries->len * sizeof(struct entry));
         i++) {
        struct entry entry = g_array_index(entries, struct entry, i);
        struct span_record span;
        if (!memory_read(heap->memory, entry.record, &span, sizeof span) ||
            span.first_page != entry.page)
            continue;
        add_span(tcmalloc, span);
        add_table(heap, entry.record, sizeof span);
        counts[(span.flags & 3) == IN_USE ? span.class : 0]++;
    }
    for (unsigned class = 1; class < tcmalloc->classes; class ++) {
        uint64_t stated = read_central(tcmalloc, class).spans;
        /* A thread may have made a span, and be waiting to list it. */
        if (counts[class] < stated)
            slabs_fault(heap, "spans are missing of the central list",
                        tcmalloc->centrals + class * CENTRAL_BYTES);
    }
    slabs_sort(heap);
    for (size_t i = 0; i < heap->slabs->len && slabs_go_on(heap, 0); i++) {
        struct slab *slab = &g_array_index(heap->slabs, struct slab, i);
        slab_mark_free_list(heap, slab, slab->first_free);
    }
}

/* Caches */

static bool read_thread_cache(const struct tcmalloc *tcmalloc, uint64_t address)
{
    struct slab_heap *heap = tcmalloc->heap;
    struct cache_list lists[MAX_CLASSES];
    if (address % TABLE_ALIGNMENT != 0 || slabs_find(heap, address) != NULL ||
        !memory_read(heap->memory, address, lists, tcmalloc->classes * sizeof *lists))
        return false;
    bool holds_any = false;
    for (unsigned class = 1; class < tcmalloc->classes; class ++) {
        if (lists[class].slot_bytes != tcmalloc->class_bytes[class])
            return false;
        holds_any |= lists[class].head != 0;
    }
    for (unsigned class = 1; class < tcmalloc->classes; class ++)
        slabs_mark_cached_list(heap, lists[class].head, lists[class].slot_bytes);
    heap->caches += holds_any;
    add_table(heap, address, tcmalloc->classes * sizeof *lists);
    return true;
}

/* A static variable points to the first thread's, and each to its neighbours. */
static void read_caches(const struct tcmalloc *tcmalloc)
{
    struct slab_heap *heap = tcmalloc->heap;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < tcmalloc->pointers->len && slabs_go_on(heap, 0); i++) {
        uint64_t address = g_array_index(tcmalloc->pointers, struct pointer, i).target;
        if (!g_hash_table_add(seen, GSIZE_TO_POINTER(address)) ||
            !read_thread_cache(tcmalloc, address))
            continue;
        for (uint64_t at = tcmalloc->classes * sizeof(struct cache_list); at < MAX_CACHE_BYTES;
             at += sizeof at) {
            struct pointer link = {address + at, memory_word(heap->memory, address + at)};
            if (link.target != 0)
                g_array_append_val(tcmalloc->pointers, link);
        }
    }
    spans_join(heap->tables);
    for (unsigned class = 1; class < tcmalloc->classes; class ++) {
        struct central central = read_central(tcmalloc, class);
        for (size_t i = 0; i < MIN(central.transfer_count, TRANSFER_SLOTS); i++)
            slabs_mark_cached_list(heap, central.transfers[i].head, tcmalloc->class_bytes[class]);
    }
}

static void read_heap(struct slab_heap *heap)
{
    g_autoptr(GArray) pointers = g_array_new(FALSE, FALSE, sizeof(struct pointer));
    struct tcmalloc tcmalloc = {.heap = heap, .pointers = pointers};
    if (memory_pointer_bytes(heap->memory) != sizeof(uint64_t) || !find_data(&tcmalloc)) {
        heap_walk_fail(heap->walk, WALK_ABSENT,
                       "no size classes of a 64-bit gperftools were found; Google's other TCMalloc "
                       "cannot be walked");
        return;
    }
    search_data(&tcmalloc);
    if (!find_root(&tcmalloc)) {
        heap_walk_fail(
            heap->walk, WALK_UNSUPPORTED,
            "this tcmalloc's tables are not laid out as those of gperftools 2.7 to 2.18");
        return;
    }
    add_spans(&tcmalloc);
    read_caches(&tcmalloc);
}

const struct walker tcmalloc_walker = {.read_slabs = read_heap};
