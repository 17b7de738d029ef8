#include "preload/shim/hooks/objects.h"

#include "preload/shim/events/memory.h"
#include "preload/shim/hooks/blocks.h"
#include "preload/shim/scripts/python.h"

enum {
    DOMAIN_MEMORY = 1,
    DOMAIN_OBJECTS = 2,
    LARGEST_OBJECT_BYTES = 512, /* pymalloc passes larger requests on to malloc */
    CLASS_STEP_BYTES = 16,
    POOLS_PER_ARENA = 64,
    POOL_CLASS = 36, /* in the header of a pool */
    GRANULE_SHIFT = 12,
    LEAF_SHIFT = 32,
    LEAVES = 1 << 16,
    LEAF_GRANULES = 1 << (LEAF_SHIFT - GRANULE_SHIFT),
};

/* PyMemAllocatorEx and PyObjectArenaAllocator. */
static struct object_allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
} pymalloc;

static struct arena_allocator {
    void *context;
    void *(*map)(void *context, size_t size);
    void (*unmap)(void *context, void *arena, size_t size);
} arenas;

static const char *(*allocator_name)(void);
static void (*get_allocator)(int domain, struct object_allocator *allocator);
static void (*set_allocator)(int domain, struct object_allocator *allocator);
static void (*get_arena_allocator)(struct arena_allocator *allocator);
static void (*set_arena_allocator)(struct arena_allocator *allocator);
static uintptr_t pool_bytes;

/* A bit for each granule of the address space, set inside arenas. */
static _Atomic uint32_t *_Atomic *leaves;

ALWAYS_INLINE bool is_object(const void *block)
{
    uint64_t address = (uintptr_t)block, granule = (address >> GRANULE_SHIFT) % LEAF_GRANULES;
    _Atomic uint32_t *leaf = leaves[(address >> LEAF_SHIFT) % LEAVES];
    return leaf != NULL && leaf[granule / 32] >> granule % 32 & 1;
}

static void mark_granule(uint64_t address, bool in_arena)
{
    _Atomic uint32_t *_Atomic *slot = &leaves[(address >> LEAF_SHIFT) % LEAVES];
    _Atomic uint32_t *none = NULL;
    if (*slot == NULL)
        atomic_compare_exchange_strong(slot, &none, tracer_map(LEAF_GRANULES / 8));
    uint32_t granule = (address >> GRANULE_SHIFT) % LEAF_GRANULES, bit = 1U << granule % 32;
    if (*slot != NULL && in_arena)
        atomic_fetch_or(&(*slot)[granule / 32], bit);
    else if (*slot != NULL)
        atomic_fetch_and(&(*slot)[granule / 32], ~bit);
}

/* Python's frames come from the same allocator, in other sizes. */
static void mark_arena(const void *arena, size_t size, bool in_arena)
{
    if (arena == NULL || size != pool_bytes * POOLS_PER_ARENA)
        return;
    for (size_t offset = 0; offset < size; offset += 1 << GRANULE_SHIFT)
        mark_granule((uintptr_t)arena + offset, in_arena);
}

static void *map_arena(void *context, size_t size)
{
    void *arena = arenas.map(context, size);
    mark_arena(arena, size, true);
    return arena;
}

static void unmap_arena(void *context, void *arena, size_t size)
{
    mark_arena(arena, size, false);
    arenas.unmap(context, arena, size);
}

static size_t object_bytes(void *block)
{
    const void *pool = (const void *)((uintptr_t)block & -pool_bytes);
    return ((size_t)FIELD_AT(uint32_t, pool, POOL_CLASS) + 1) * CLASS_STEP_BYTES;
}

static const struct allocator of_objects = {.usable_size = object_bytes};

/* What pymalloc took from malloc has been recorded there. No hook here counts as being in the
 * allocator, so that arenas stay apart from malloc's mappings. */
ALWAYS_INLINE void *record_object(struct caller caller, enum ring_tag tag, void *block, size_t size)
{
    if (LIKELY(is_object(block)))
        record_block(&(struct call){caller, &of_objects, tag, size, 0}, block);
    return block;
}

static void *object_malloc(void *context, size_t size)
{
    if (size > LARGEST_OBJECT_BYTES)
        return pymalloc.malloc(context, size);
    return record_object(CALLER, RING_MALLOC, pymalloc.malloc(context, size), size);
}

static void *object_calloc(void *context, size_t count, size_t size)
{
    if (array_bytes(count, size) > LARGEST_OBJECT_BYTES)
        return pymalloc.calloc(context, count, size);
    return record_object(CALLER, RING_CALLOC, pymalloc.calloc(context, count, size), count * size);
}

/* Recorded as a release and an allocation: a thread has one resize open at a time, and pymalloc
 * may resize its table of arenas meanwhile. */
static void *object_realloc(void *context, void *block, size_t size)
{
    if (!is_object(block) && (block != NULL || size > LARGEST_OBJECT_BYTES))
        return pymalloc.realloc(context, block, size);
    if (block != NULL)
        emit_free((uintptr_t)block, object_bytes(block));
    void *result = pymalloc.realloc(context, block, size);
    if (result == NULL && block != NULL)
        record_object(CALLER, RING_MALLOC, block, object_bytes(block));
    return record_object(CALLER, RING_MALLOC, result, size);
}

static void object_free(void *context, void *block)
{
    if (LIKELY(is_object(block)))
        emit_free((uintptr_t)block, object_bytes(block));
    pymalloc.free(context, block);
}

static bool allocator_is(const char *name)
{
    const char *current = allocator_name();
    return current != NULL && strcmp(current, name) == 0;
}

/* Python sets its allocators as it reads PYTHONMALLOC and its options, which undoes any wrapping.
 * Both domains use the same functions. */
static void wrap_pymalloc(bool has_started)
{
    struct object_allocator current;
    get_allocator(DOMAIN_OBJECTS, &current);
    if (has_started && current.malloc != object_malloc && !allocator_is("malloc"))
        emit_record(NULL, RING_OBJECTS_HIDDEN, NULL, 0);
    if (has_started || !allocator_is("pymalloc"))
        return;
    pymalloc = current;
    struct object_allocator hooks = {current.context, object_malloc, object_calloc, object_realloc,
                                     object_free};
    set_allocator(DOMAIN_MEMORY, &hooks);
    set_allocator(DOMAIN_OBJECTS, &hooks);
    if (arenas.map == NULL) {
        get_arena_allocator(&arenas);
        set_arena_allocator(&(struct arena_allocator){arenas.context, map_arena, unmap_arena});
    }
}

void objects_watch(void)
{
    static const struct import imports[] = {
        {"_PyMem_GetCurrentAllocatorName", &allocator_name},
        {"PyMem_GetAllocator", &get_allocator},
        {"PyMem_SetAllocator", &set_allocator},
        {"PyObject_GetArenaAllocator", &get_arena_allocator},
        {"PyObject_SetArenaAllocator", &set_arena_allocator},
    };
    pool_bytes = python_minor >= 10 ? 16 << 10 : 4 << 10;
    leaves = tracer_map(LEAVES * sizeof *leaves);
    if (leaves != NULL && interpreter_import(python_module, imports, COUNT_OF(imports)))
        python_while_starting = wrap_pymalloc;
    else
        emit_record(NULL, RING_OBJECTS_HIDDEN, NULL, 0);
}
