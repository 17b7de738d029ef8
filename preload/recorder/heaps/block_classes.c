#include "preload/recorder/heaps/block_classes.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/system/mapped_file.h"

enum {
    EXACT_BYTES = 1024, /* larger blocks are grouped by powers of two */
    MAX_NAME_BYTES = 2048,
    IDENTITY_BYTES = 1024, /* of a module's start, which holds its build id */
};

struct classifier {
    struct memory *memory;
    const struct map *map;
    const struct proc *proc;
    GHashTable *files; /* inode to descriptor, or -1 */
    GHashTable *types; /* the address of a vtable to its name, or NULL */
    GStringChunk *names;
};

/* The region of a file that holds `address` and cannot be written, or NULL. */
static const struct region *constants_at(const struct map *map, uint64_t address)
{
    const struct region *region = map_find(map, address);
    uint32_t telling = TRACE_REGION_FILE | TRACE_REGION_WRITE | TRACE_REGION_SHARED;
    return region != NULL && (region->flags & telling) == TRACE_REGION_FILE ? region : NULL;
}

static int open_dumped_file(const struct classifier *classifier, const struct region *region)
{
    uint8_t dumped[IDENTITY_BYTES], stored[IDENTITY_BYTES];
    struct stat status;
    while (region > classifier->map->regions && region[-1].inode == region->inode)
        region--;
    if (stat(region->path, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    int fd = open(region->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || (memory_read(classifier->memory, region->start, dumped, sizeof dumped) &&
                   read(fd, stored, sizeof stored) == sizeof stored &&
                   memcmp(dumped, stored, sizeof stored) == 0))
        return fd;
    close(fd);
    return -1;
}

static int file_of(struct classifier *classifier, const struct region *region)
{
    void *key = GSIZE_TO_POINTER(region->inode), *known;
    if (g_hash_table_lookup_extended(classifier->files, key, NULL, &known))
        return GPOINTER_TO_INT(known);
    int fd = classifier->proc != NULL ? region_open_file(classifier->proc, region)
                                      : open_dumped_file(classifier, region);
    g_hash_table_insert(classifier->files, key, GINT_TO_POINTER(fd));
    return fd;
}

static void close_file(void *fd)
{
    if (GPOINTER_TO_INT(fd) >= 0)
        close(GPOINTER_TO_INT(fd));
}

static bool read_from_file(struct classifier *classifier, uint64_t address, void *out, size_t size)
{
    const struct region *region = constants_at(classifier->map, address);
    return region != NULL && pread(file_of(classifier, region), out, size,
                                   (off_t)(region->offset + (address - region->start))) > 0;
}

/* Where the loader has not changed a page, neither a copy nor a core holds it. */
static uint64_t constant_word(struct classifier *classifier, uint64_t address)
{
    unsigned size = memory_pointer_bytes(classifier->memory);
    uint8_t bytes[sizeof(uint64_t)] = {0};
    if (!memory_read(classifier->memory, address, bytes, size))
        read_from_file(classifier, address, bytes, size);
    return word_from(bytes, size);
}

static bool read_name(struct classifier *classifier, uint64_t type_info, char *name)
{
    uint64_t address =
        constant_word(classifier, type_info + memory_pointer_bytes(classifier->memory));
    return read_from_file(classifier, address, name, MAX_NAME_BYTES - 1);
}

/* Before a vtable lie its offset in the object and its type_info. That has a vtable too, of one of
 * the ABI's own types, and then the mangled name. */
static const char *read_type(struct classifier *classifier, uint64_t vtable)
{
    uint64_t word = memory_pointer_bytes(classifier->memory);
    uint64_t type_info = constant_word(classifier, vtable - word);
    uint64_t kind = constant_word(classifier, constant_word(classifier, type_info) - word);
    char name[MAX_NAME_BYTES] = "", kind_name[MAX_NAME_BYTES] = "";
    if (constant_word(classifier, vtable - 2 * word) != 0 ||
        !read_name(classifier, kind, kind_name) || !g_str_has_prefix(kind_name, "N10__cxxabiv1") ||
        !read_name(classifier, type_info, name))
        return NULL;
    /* A star marks a type that is local to its file. */
    return g_string_chunk_insert_const(classifier->names, name + (name[0] == '*'));
}

static const char *type_of(struct classifier *classifier, uint64_t block)
{
    uint64_t vtable = memory_word(classifier->memory, block);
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

/* The free bytes that follow the block on its last page, and that precede it on its first unless
 * another block lies there. */
static uint64_t pinned_by(struct span block, uint64_t header, uint64_t last_end,
                          uint64_t next_start)
{
    uint64_t start = block.start - header;
    uint64_t low = start & -page_bytes(), high = (block.end + page_bytes() - 1) & -page_bytes();
    high = CLAMP(next_start - header, block.end, high);
    return (last_end > low ? 0 : start - low) + (high - block.end);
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
        struct trace_block_class first = {.type = type_of(classifier, block.start),
                                          .min_bytes = size};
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
        class->pinned_bytes +=
            pinned_by(block, walk->header_bytes, last_end, has_next ? next.start : UINT64_MAX);
    }
}

void block_classes_write(const struct heap_capture *capture, uint32_t snapshot,
                         struct writer *writer)
{
    g_autoptr(GHashTable) files = g_hash_table_new_full(NULL, NULL, NULL, close_file);
    g_autoptr(GHashTable) types = g_hash_table_new(NULL, NULL);
    g_autoptr(GStringChunk) names = g_string_chunk_new(MAX_NAME_BYTES);
    g_autoptr(GTree) classes = g_tree_new_full(compare_classes, NULL, g_free, NULL);
    struct classifier classifier = {
        capture->memory, capture->snapshot.map, capture->proc, files, types, names};
    count_blocks(&classifier, capture->walk, classes);
    for (GTreeNode *node = g_tree_node_first(classes); node != NULL;
         node = g_tree_node_next(node)) {
        struct trace_record record = {.tag = TRACE_BLOCK_CLASS};
        record.block_class = *(struct trace_block_class *)g_tree_node_value(node);
        record.block_class.snapshot = snapshot;
        writer_put(writer, &record);
    }
}
