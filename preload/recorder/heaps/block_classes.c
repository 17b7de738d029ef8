#include "preload/recorder/heaps/block_classes.h"

#include "preload/recorder/heaps/constants.h"

enum {
    EXACT_BYTES = 1024, /* larger blocks are grouped by powers of two */
    MAX_NAME_BYTES = 2048,
};

struct classifier {
    struct memory *memory;
    const struct map *map;
    struct constants constants;
    struct python *python; /* or NULL */
    const GArray *arenas;  /* struct span: pymalloc's; or NULL */
    const GArray *runs;    /* struct span: the resident pages */
    GHashTable *types;     /* the address of a vtable to its name, or NULL */
    GStringChunk *names;
};

static bool read_name(struct classifier *classifier, uint64_t type_info, char *name)
{
    uint64_t address = constants_word(&classifier->constants,
                                      type_info + memory_pointer_bytes(classifier->memory));
    return constants_read(&classifier->constants, address, name, MAX_NAME_BYTES - 1);
}

/* Before a vtable lie its offset in the object and its type_info. That has a vtable too, of one of
 * the ABI's own types, and then the mangled name. */
static const char *read_type(struct classifier *classifier, uint64_t vtable)
{
    uint64_t word = memory_pointer_bytes(classifier->memory);
    uint64_t type_info = constants_word(&classifier->constants, vtable - word);
    uint64_t kind = constants_word(&classifier->constants,
                                   constants_word(&classifier->constants, type_info) - word);
    char name[MAX_NAME_BYTES] = "", kind_name[MAX_NAME_BYTES] = "";
    if (constants_word(&classifier->constants, vtable - 2 * word) != 0 ||
        !read_name(classifier, kind, kind_name) || !g_str_has_prefix(kind_name, "N10__cxxabiv1") ||
        !read_name(classifier, type_info, name))
        return NULL;
    /* A star marks a type that is local to its file. */
    return g_string_chunk_insert_const(classifier->names, name + (name[0] == '*'));
}

static const char *type_of(struct classifier *classifier, struct span block)
{
    uint64_t object;
    const struct python_type *of_python =
        classifier->python != NULL ? python_object_in(classifier->python, block, &object) : NULL;
    if (of_python != NULL)
        return of_python->mangled_name;
    uint64_t vtable = memory_word(classifier->memory, block.start);
    if (vtable % memory_pointer_bytes(classifier->memory) != 0 ||
        constants_at(classifier->map, vtable) == NULL)
        return NULL;
    void *type;
    if (!g_hash_table_lookup_extended(classifier->types, GSIZE_TO_POINTER(vtable), NULL, &type))
        g_hash_table_insert(classifier->types, GSIZE_TO_POINTER(vtable),
                            type = (void *)read_type(classifier, vtable));
    return type;
}

static uint64_t size_class(uint64_t size_bytes)
{
    return size_bytes <= EXACT_BYTES ? size_bytes : EXACT_BYTES + g_bit_storage(size_bytes);
}

static int compare_classes(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    const struct trace_block_class *a = left, *b = right;
    uint64_t a_key = size_class(a->min_bytes), b_key = size_class(b->min_bytes);
    if (a_key != b_key)
        return a_key < b_key ? -1 : 1;
    return a->type == b->type ? 0 : g_strcmp0(a->type, b->type);
}

/* The resident free bytes that follow the block in what it keeps from going back, and that precede
 * it there unless another block does. That is its pages, its slab, or its arena of pymalloc's.
 * `room` reaches from the block before it to the one after. */
static uint64_t pinned_by(const struct classifier *classifier, const struct heap_walk *walk,
                          struct span block, struct span room)
{
    if (block.start - room.start <= walk->header_bytes &&
        room.end - block.end <= walk->header_bytes)
        return 0;
    const struct span *whole = spans_holding(classifier->arenas, block.start);
    whole = whole != NULL ? whole : spans_holding(walk->slabs, block.start);
    uint64_t header = whole != NULL ? 0 : walk->header_bytes, start = block.start - header;
    struct span kept =
        whole != NULL
            ? *whole
            : (struct span){start & -page_bytes(), (block.end + page_bytes() - 1) & -page_bytes()};
    return spans_overlap(classifier->runs,
                         (struct span){room.start > kept.start ? start : kept.start, start}) +
           spans_overlap(classifier->runs,
                         (struct span){block.end, MIN(room.end - header, kept.end)});
}

static void count_blocks(struct classifier *classifier, const struct heap_walk *walk,
                         GTree *classes)
{
    struct block_reader reader = {.list = &walk->blocks};
    struct span block = {0}, next;
    struct trace_block_class *class = NULL;
    for (bool has_next = block_reader_next(&reader, &next); has_next;) {
        uint64_t last_end = block.end;
        block = next;
        has_next = block_reader_next(&reader, &next);
        uint64_t size = block.end - block.start;
        struct trace_block_class first = {.type = type_of(classifier, block), .min_bytes = size};
        if (class == NULL || compare_classes(class, &first, NULL) != 0)
            class = g_tree_lookup(classes, &first);
        if (class == NULL) {
            class = g_memdup2(&first, sizeof first);
            g_tree_insert(classes, class, class);
        }
        class->min_bytes = MIN(class->min_bytes, size);
        class->max_bytes = MAX(class->max_bytes, size);
        class->blocks++;
        class->bytes += size;
        class->pinned_bytes += pinned_by(
            classifier, walk, block, (struct span){last_end, has_next ? next.start : UINT64_MAX});
    }
}

void block_classes_write(const struct heap_capture *capture, uint32_t snapshot,
                         struct writer *writer)
{
    g_autoptr(GHashTable) types = g_hash_table_new(NULL, NULL);
    g_autoptr(GStringChunk) names = g_string_chunk_new(MAX_NAME_BYTES);
    g_autoptr(GTree) classes = g_tree_new_full(compare_classes, NULL, g_free, NULL);
    struct classifier classifier = {capture->memory, capture->snapshot.map,  {0},   capture->python,
                                    capture->arenas, capture->snapshot.runs, types, names};
    constants_init(&classifier.constants, capture->memory, capture->snapshot.map, capture->proc);
    count_blocks(&classifier, capture->walk, classes);
    constants_clear(&classifier.constants);
    for (GTreeNode *node = g_tree_node_first(classes); node != NULL;
         node = g_tree_node_next(node)) {
        struct trace_record record = {.tag = TRACE_BLOCK_CLASS};
        record.block_class = *(struct trace_block_class *)g_tree_node_value(node);
        record.block_class.snapshot = snapshot;
        writer_put(writer, &record);
    }
}
