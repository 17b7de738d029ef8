/* Finds jemalloc's extents: its runs of pages, each a slab, a large block or free.
 *
 * Its tables lie in *base blocks*, which are aligned to huge pages and describe themselves. They
 * hold a record for each extent, and the leaves of the tree that leads from a page to its record.
 * Records are recycled without being cleared, so only those that a leaf points to count.
 */
#include "preload/recorder/heaps/jemalloc.h"

enum {
    BASE_ALIGNMENT = 2 << 20,
    LEAST_PAGE = 4096,
    RECORD_ALIGNMENT = 64,
    BITMAP_OFFSET = 64,
    ADDRESS_BITS = 48,
    NO_ARENA = 0xfff,
    IS_SLAB = 1 << 12,
    WIDE_CLASS_SHIFT = 5,
    CLASSES_OF_16 = 232, /* for that quantum; also the class of an extent that has none */
    CLASSES_OF_8 = 235,
};

enum extent_state { ACTIVE, DIRTY, MUZZY, RETAINED };

/* The words that start a record. A base block has two more before its own. */
struct record {
    uint64_t bits, address, size;
};

static unsigned class_of(const struct jemalloc *jemalloc, uint64_t bits)
{
    return bits >> (jemalloc->is_5_2 ? 18 : 20) & 0xff;
}

static enum extent_state state_of(const struct jemalloc *jemalloc, uint64_t bits)
{
    return jemalloc->is_5_2 ? bits >> 16 & 3 : bits >> 17 & 7;
}

static unsigned class_count(const struct jemalloc *jemalloc)
{
    return jemalloc->quantum == 16 ? CLASSES_OF_16 : CLASSES_OF_8;
}

/* A base block's own record has no class, and so tells where the field is and how many there are.
 */
static bool learn_layout(struct jemalloc *jemalloc, uint64_t bits)
{
    for (int layout = 0; layout < 4; layout++) {
        jemalloc->is_5_2 = layout & 1;
        jemalloc->quantum = layout & 2 ? 8 : 16;
        if (class_of(jemalloc, bits) == class_count(jemalloc))
            return true;
    }
    return false;
}

/* Each starts with its size and a link. Its record then describes the part that is still unused.
 * Returns the used parts. */
static GArray *find_base_blocks(struct jemalloc *jemalloc, bool *is_known)
{
    struct slab_heap *heap = jemalloc->heap;
    g_autoptr(GArray) pages = slabs_aligned_pages(heap, BASE_ALIGNMENT);
    GArray *used = spans_new();
    uint64_t last_end = 0;
    for (size_t i = 0; i < pages->len && slabs_go_on(heap, 0); i++) {
        uint64_t start = g_array_index(pages, uint64_t, i);
        struct {
            uint64_t size, next;
            struct record rest;
        } block;
        if (start < last_end || !memory_read(heap->memory, start, &block, sizeof block) ||
            block.size == 0 || block.size % BASE_ALIGNMENT != 0 ||
            block.size >> ADDRESS_BITS != 0 || (block.rest.bits & NO_ARENA) != NO_ARENA ||
            block.rest.size >= block.size ||
            block.rest.address + block.rest.size != start + block.size)
            continue;
        if (used->len == 0)
            *is_known = learn_layout(jemalloc, block.rest.bits);
        last_end = start + block.size;
        g_array_append_vals(used, &(struct span){start, block.rest.address}, 1);
        slabs_add_span(heap, heap->tables, start, block.size);
    }
    return used;
}

/* A leaf's entry has a record's address, with the class above it and whether it is a slab below. A
 * plain pointer has neither. */
static uint64_t record_of(uint64_t entry)
{
    return entry & ((UINT64_C(1) << ADDRESS_BITS) - RECORD_ALIGNMENT);
}

static void search_piece(struct jemalloc *jemalloc, const GArray *bases, struct memory_piece piece,
                         uint64_t *last, GArray *entries)
{
    for (size_t at = 0; at + sizeof *last <= piece.end - piece.start; at += sizeof *last) {
        uint64_t word = word_from(piece.bytes + at, sizeof word), before = *last;
        uint64_t class = word >> ADDRESS_BITS, record = record_of(word);
        *last = word;
        if (word == before || class > class_count(jemalloc) || record < BASE_ALIGNMENT)
            continue;
        if (class == 0 && !(word & 1)) {
            if (jemalloc_may_list_caches(jemalloc, before, word) &&
                !spans_meet(bases, (struct span){word, word + 1}))
                g_array_append_val(jemalloc->pairs, word);
        } else if (spans_meet(bases, (struct span){record, record + 1})) {
            g_array_append_val(entries, word);
        }
    }
}

/* A jemalloc that was built on a CPU with 57-bit addresses has no room for the class in that word.
 * In 5.3 a second one has it, above the same low bits. The root of the recycled records is followed
 * by a small number too, but then by their count, where a leaf has an address or nothing. */
static void search_piece_for_wide(const struct jemalloc *jemalloc, const GArray *bases,
                                  struct memory_piece piece, GArray *entries)
{
    size_t size = piece.end - piece.start, word = sizeof(uint64_t);
    uint64_t last = 0;
    for (size_t at = 0; at + 2 * word <= size; at += 2 * word) {
        uint64_t record = word_from(piece.bytes + at, word);
        uint64_t rest = word_from(piece.bytes + at + word, word), class = rest >> WIDE_CLASS_SHIFT;
        if (record == 0 || record != record_of(record) || class > class_count(jemalloc) ||
            (class == 0 && !(rest & 1)))
            continue;
        uint64_t next = at + 3 * word <= size ? word_from(piece.bytes + at + 2 * word, word) : 0;
        uint64_t entry = class << ADDRESS_BITS | record | rest % (1 << WIDE_CLASS_SHIFT);
        if (entry != last && (next == 0 || next >= BASE_ALIGNMENT) &&
            spans_meet(bases, (struct span){record, record + 1})) {
            g_array_append_val(entries, entry);
            last = entry;
        }
    }
}

static int compare_entries(const void *left, const void *right)
{
    uint64_t a = record_of(*(const uint64_t *)left), b = record_of(*(const uint64_t *)right);
    return (a > b) - (a < b);
}

/* In the order of their records, which are then read in one pass. */
static GArray *find_entries(struct jemalloc *jemalloc, const GArray *bases)
{
    g_autoptr(GArray) narrow = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GArray) wide = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    uint64_t last = 0;
    for (size_t i = 0; i < bases->len; i++) {
        struct span rest = g_array_index(bases, struct span, i);
        for (struct memory_piece piece; memory_next(jemalloc->heap->memory, &rest, &piece);) {
            search_piece(jemalloc, bases, piece, &last, narrow);
            if (!jemalloc->is_5_2)
                search_piece_for_wide(jemalloc, bases, piece, wide);
        }
    }
    GArray *entries = g_array_ref(wide->len > narrow->len ? wide : narrow);
    g_array_sort(entries, compare_entries);
    return entries;
}

/* Its bitmap has a set bit for each free slot, and its record counts them. */
static void add_slab(struct jemalloc *jemalloc, uint64_t address, struct record record)
{
    struct slab_heap *heap = jemalloc->heap;
    uint64_t slot_bytes = jemalloc_class_bytes(jemalloc, class_of(jemalloc, record.bits));
    uint64_t slots = MIN(record.size / slot_bytes, UINT32_MAX), page = record.size & -record.size;
    /* The count's field is wide enough for a page of 8-byte slots, and no slab has more. */
    uint64_t free_slots =
        record.bits >> (jemalloc->is_5_2 ? 26 : 28) & ((UINT64_C(1) << g_bit_storage(slots)) - 1);
    struct slab *slab = slabs_add(heap, (struct slab){.start = record.address,
                                                      .end = record.address + record.size,
                                                      .first = record.address,
                                                      .slot_bytes = slot_bytes,
                                                      .slots = (uint32_t)slots,
                                                      .used = (uint32_t)(slots - free_slots)});
    if (slab == NULL)
        return;
    jemalloc->page = MIN(jemalloc->page, page);
    for (uint32_t i = 0; heap->finds_blocks && i < slots; i += 64)
        slab_mark_free(heap, slab, i, memory_word(heap->memory, address + BITMAP_OFFSET + i / 8));
}

/* By default a large block gets a page more than it needs, and starts at random in the first. From
 * 5.3.1 it may be smaller than its class. */
static void add_large_blocks(struct jemalloc *jemalloc, const GArray *records)
{
    const struct record *all = (const void *)records->data;
    uint64_t page = jemalloc->page, padding = 0;
    for (size_t i = 0; i < records->len; i++)
        if (all[i].address % page != 0 ||
            all[i].size == jemalloc_class_bytes(jemalloc, class_of(jemalloc, all[i].bits)) + page)
            padding = page;
    for (size_t i = 0; i < records->len; i++) {
        uint64_t start = all[i].address & -page;
        uint64_t class_bytes = jemalloc_class_bytes(jemalloc, class_of(jemalloc, all[i].bits));
        slabs_add(jemalloc->heap,
                  (struct slab){.start = start,
                                .end = start + all[i].size,
                                .first = all[i].address,
                                .slot_bytes = MIN(class_bytes, all[i].size - padding),
                                .slots = 1,
                                .used = 1});
    }
}

/* One that is active but has no class is on its way to or from a block. */
static void add_extent(struct jemalloc *jemalloc, uint64_t address, struct record record,
                       GArray *large)
{
    struct slab_heap *heap = jemalloc->heap;
    enum extent_state state = state_of(jemalloc, record.bits);
    record.size &= -(uint64_t)LEAST_PAGE;
    if (state == ACTIVE && class_of(jemalloc, record.bits) < class_count(jemalloc)) {
        if (record.bits & IS_SLAB)
            add_slab(jemalloc, address, record);
        else
            g_array_append_val(large, record);
        return;
    }
    uint64_t start = record.address & -page_bytes();
    slabs_add_span(heap, state == DIRTY ? heap->dirty : heap->clean, start, record.size);
    if (state == DIRTY || state == MUZZY)
        slabs_add_span(heap, heap->purgeable, start, record.size);
}

/* A free extent's entries keep the class that it last had. From 5.3 they have its state too. */
static bool is_entry_of(const struct jemalloc *jemalloc, uint64_t entry, uint64_t bits)
{
    if (!jemalloc->is_5_2 && (entry >> 2 & 7) != state_of(jemalloc, bits))
        return false;
    return class_of(jemalloc, bits) == class_count(jemalloc) ||
           (class_of(jemalloc, bits) == entry >> ADDRESS_BITS && !(bits & IS_SLAB) == !(entry & 1));
}

static void add_extents(struct jemalloc *jemalloc, const GArray *entries)
{
    struct slab_heap *heap = jemalloc->heap;
    g_autoptr(GArray) large = g_array_new(FALSE, FALSE, sizeof(struct record));
    uint64_t last = 0;
    for (size_t i = 0; i < entries->len && slabs_go_on(heap, entries->len * sizeof last); i++) {
        uint64_t entry = g_array_index(entries, uint64_t, i), address = record_of(entry);
        struct record record;
        if (address == last || !memory_read(heap->memory, address, &record, sizeof record) ||
            !is_entry_of(jemalloc, entry, record.bits))
            continue;
        last = address;
        add_extent(jemalloc, address, record, large);
    }
    jemalloc->page = jemalloc->page != UINT64_MAX ? jemalloc->page : page_bytes();
    add_large_blocks(jemalloc, large);
}

static void read_heap(struct slab_heap *heap)
{
    g_autoptr(GArray) pairs = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    struct jemalloc jemalloc = {.heap = heap, .page = UINT64_MAX, .pairs = pairs};
    bool is_known = false;
    g_autoptr(GArray) bases = find_base_blocks(&jemalloc, &is_known);
    if (bases->len == 0) {
        heap_walk_fail(heap->walk, WALK_ABSENT,
                       "no tables of a 64-bit jemalloc 5.2 or 5.3 were found");
        return;
    }
    g_autoptr(GArray) entries = is_known ? find_entries(&jemalloc, bases) : NULL;
    if (entries != NULL)
        add_extents(&jemalloc, entries);
    if (heap->slabs->len == 0 && (entries == NULL || entries->len > 0))
        heap_walk_fail(heap->walk, WALK_UNSUPPORTED,
                       "this jemalloc's tables are not laid out as those of 5.2 and 5.3");
    else if (heap->slabs->len == 0)
        heap_walk_fail(heap->walk, WALK_ABSENT,
                       "jemalloc has no blocks, or is a 5.2 built for addresses of over 48 bits");
    slabs_sort(heap);
    if (slabs_go_on(heap, 0) && !heap->source->skips_caches)
        jemalloc_read_caches(&jemalloc);
}

const struct walker jemalloc_walker = {.read_slabs = read_heap};
