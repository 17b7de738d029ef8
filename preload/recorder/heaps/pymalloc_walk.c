#include "preload/recorder/heaps/pymalloc_walk.h"

#include <sys/mman.h>

enum { STEP_BYTES = 16, SIZE_CLASSES = 32, MAX_POOL_BYTES = 16 << 10 };

/* As in CPython's obmalloc.c. Blocks are cut from a pool as they are first needed, and the free
 * ones are linked through their first words. */
struct pool_header {
    uint32_t used_blocks, padding;
    uint64_t first_free, next_pool, previous_pool;
    uint32_t arena, size_class, uncut_offset, last_offset;
};

struct pool {
    uint64_t address;
    struct pool_header header;
    uint32_t block_bytes;
    bool is_free[MAX_POOL_BYTES / STEP_BYTES]; /* by a block's offset in steps; unset if none is */
};

static bool is_block_offset(const struct pool *pool, uint64_t offset)
{
    return offset >= sizeof pool->header && (offset - sizeof pool->header) % pool->block_bytes == 0;
}

static uint32_t cut_blocks(const struct pool *pool)
{
    return (pool->header.uncut_offset - (uint32_t)sizeof pool->header) / pool->block_bytes;
}

static bool read_header(struct memory *memory, struct pool *pool, uint32_t pool_bytes)
{
    const struct pool_header *header = &pool->header;
    if (!memory_read(memory, pool->address, &pool->header, sizeof pool->header) ||
        header->size_class >= SIZE_CLASSES)
        return false;
    pool->block_bytes = (header->size_class + 1) * STEP_BYTES;
    return header->last_offset == pool_bytes - pool->block_bytes &&
           header->uncut_offset <= pool_bytes && is_block_offset(pool, header->uncut_offset);
}

/* The links lead to and fro, so the pool is read at once. A thread that was stopped inside pymalloc
 * leaves the count one off. */
static bool read_free_list(struct memory *memory, struct pool *pool, uint32_t pool_bytes)
{
    const struct pool_header *header = &pool->header;
    int64_t used = cut_blocks(pool);
    uint8_t contents[MAX_POOL_BYTES];
    if (header->first_free != 0) {
        memset(pool->is_free, 0, sizeof pool->is_free);
        memory_read(memory, pool->address, contents, pool_bytes);
    }
    for (uint64_t at = header->first_free; at != 0; used--) {
        uint64_t offset = at - pool->address;
        if (offset > header->last_offset || !is_block_offset(pool, offset) ||
            pool->is_free[offset / STEP_BYTES])
            return false;
        pool->is_free[offset / STEP_BYTES] = true;
        at = word_from(contents + offset, sizeof at);
    }
    return ABS(used - header->used_blocks) <= 1;
}

static void add_blocks(struct heap_walk *walk, const struct pool *pool)
{
    if (pool->header.first_free == 0 && cut_blocks(pool) > 0) {
        block_list_add_run(&walk->blocks, (struct block_run){pool->address + sizeof pool->header,
                                                             pool->block_bytes, cut_blocks(pool),
                                                             pool->block_bytes});
        return;
    }
    for (uint32_t offset = sizeof pool->header; offset < pool->header.uncut_offset;
         offset += pool->block_bytes) {
        uint64_t start = pool->address + offset;
        if (!pool->is_free[offset / STEP_BYTES])
            block_list_add(&walk->blocks, (struct span){start, start + pool->block_bytes});
    }
}

/* An arena's pools are cut from its start upwards, and keep their headers once they are empty. */
static void add_to_arena(GArray *arenas, uint64_t start, uint64_t end, bool same_arena)
{
    struct span *last =
        arenas->len > 0 ? &g_array_index(arenas, struct span, arenas->len - 1) : NULL;
    end = (end + page_bytes() - 1) & -page_bytes();
    if (last != NULL && last->end >= start && same_arena)
        last->end = end;
    else
        g_array_append_vals(arenas, &(struct span){start & -page_bytes(), end}, 1);
}

static void walk_region(const struct heap_source *source, struct heap_walk *walk,
                        const struct region *region, uint32_t pool_bytes, GArray *arenas)
{
    struct span rest = {region->start, region->end}, held;
    struct pool pool;
    uint32_t arena = UINT32_MAX;
    while (memory_next_held(source->memory, &rest, &held)) {
        for (pool.address = (held.start + pool_bytes - 1) & -(uint64_t)pool_bytes;
             pool.address < held.end && region->end - pool.address >= pool_bytes;
             pool.address += pool_bytes) {
            if (spans_holding(source->claimed, pool.address) != NULL ||
                !read_header(source->memory, &pool, pool_bytes))
                continue;
            if (pool.header.used_blocks > 0 && !read_free_list(source->memory, &pool, pool_bytes))
                continue;
            if (pool.header.used_blocks > 0)
                add_blocks(walk, &pool);
            add_to_arena(arenas, pool.address, pool.address + pool_bytes,
                         pool.header.arena == arena);
            arena = pool.header.arena;
            if (!heap_walk_has_room(source, walk, 0))
                return;
        }
    }
}

struct heap_walk *pymalloc_walk(const struct heap_source *source, uint32_t pool_bytes,
                                GArray *arenas)
{
    struct heap_walk *walk = heap_walk_new("pymalloc");
    const struct map *map = source->map;
    for (const struct region *at = map->regions;
         at < map->regions + map->count && walk->outcome == WALK_SOUND; at++) {
        if (region_may_be_heap(at) && strcmp(at->path, "[heap]") != 0)
            walk_region(source, walk, at, pool_bytes, arenas);
    }
    return walk;
}

void pymalloc_write_arenas(const GArray *arenas, struct writer *writer)
{
    for (guint i = 0; arenas != NULL && i < arenas->len; i++) {
        struct span arena = g_array_index(arenas, struct span, i);
        struct trace_mapping call = {.origin = TRACE_ORIGIN_PYMALLOC,
                                     .address = arena.start,
                                     .size = arena.end - arena.start,
                                     .prot = PROT_READ | PROT_WRITE,
                                     .flags = MAP_PRIVATE | MAP_ANONYMOUS};
        writer_put(writer, &(struct trace_record){.tag = TRACE_MMAP, .mapping = call});
    }
}
