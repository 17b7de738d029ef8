/* The entry points that jemalloc, tcmalloc and mimalloc have beside the standard ones. They are
 * rebound, not exported: libraries test for these names to learn which allocator they run on. */
#include <wchar.h>

#include "preload/shim/hooks/hooks.h"
#include "preload/shim/hooks/shapes.h"
#include "preload/wire/entry_points.h"

enum { MALLOCX_ALIGNMENT_MASK = 63, MALLOCX_ZERO = 64 };

static enum ring_tag mallocx_tag(size_t flags)
{
    if (flags & MALLOCX_ALIGNMENT_MASK)
        return RING_ALIGNED;
    return flags & MALLOCX_ZERO ? RING_CALLOC : RING_MALLOC;
}

static size_t copy_bytes(size_t text, size_t most)
{
    return text != 0 ? (most == SIZE_MAX ? strlen((char *)text) : strnlen((char *)text, most)) + 1
                     : 0;
}

static size_t wide_copy_bytes(size_t text)
{
    return text != 0 ? (wcslen((wchar_t *)text) + 1) * sizeof(wchar_t) : 0;
}

/* Resizes in place as far as it can, and returns the usable size that the block then has. */
HOOK(xallocx)
{
    struct call call = {CALLER, &extended_allocator, RING_RESIZED, b, 0};
    struct resize resize = resize_begin(&call, (void *)a);
    size_t usable = (size_t)real_xallocx(a, b, c, d);
    bool unchanged = usable < b && usable == resize.old_usable;
    /* With a size of 0, an unchanged block is not reported as a failed allocation. */
    call.size = unchanged ? 0 : usable < b ? usable : b;
    resize_end(&call, &resize, unchanged ? NULL : (void *)a, false);
    return (void *)usable;
}

#define POSIX_MEMALIGN(name) \
    HOOK(name) \
    { \
        struct allocator allocator = extended_allocator; \
        allocator.posix_memalign = (int (*)(void **, size_t, size_t))(void *)real_##name; \
        (void)d; \
        return (void *)(intptr_t)traced_posix_memalign(&allocator, CALLER, (void **)a, b, c); \
    }

/* Takes the address of a pointer, and returns an error number. */
#define REALLOCARR(name) \
    HOOK(name) \
    { \
        if (a == 0) \
            return real_##name(a, b, c, d); \
        struct call call = {CALLER, &extended_allocator, RING_RESIZED, array_bytes(b, c), 0}; \
        struct resize resize = resize_begin(&call, *(void **)a); \
        void *error = real_##name(a, b, c, d); \
        bool done = (int)(intptr_t)error == 0; \
        resize_end(&call, &resize, done ? *(void **)a : NULL, done); \
        return error; \
    }

/* `text` is the new string, given the function's `result`, or NULL if it made none. */
#define TEXT_GIVING(name, text) \
    HOOK(name) \
    { \
        allocation_begin(); \
        void *result = real_##name(a, b, c, d), *block = (text); \
        struct call call = {CALLER, &extended_allocator, RING_MALLOC, \
                            copy_bytes((size_t)block, SIZE_MAX), 0}; \
        allocation_end(&call, block); \
        return result; \
    }

/* For the few with more than four arguments; none of them throws. */
#define WIDE_HOOK(name) \
    static void *(*real_##name)(size_t, size_t, size_t, size_t, size_t, size_t); \
    static void *hook_##name(size_t a, size_t b, size_t c, size_t d, size_t e, size_t f)

#define WIDE_ALLOCATING(name, tag, size, alignment) \
    WIDE_HOOK(name) \
    { \
        struct call call = {CALLER, &extended_allocator, tag, size, alignment}; \
        allocation_begin(); \
        return allocation_end(&call, real_##name(a, b, c, d, e, f)); \
    }

#define WIDE_RESIZING(name, block, size, freed) \
    WIDE_HOOK(name) \
    { \
        struct call call = {CALLER, &extended_allocator, RING_RESIZED, size, 0}; \
        struct resize resize = resize_begin(&call, (void *)(block)); \
        return resize_end(&call, &resize, real_##name(a, b, c, d, e, f), freed); \
    }

static word_function *visit_heap, *is_in_heap;

static bool release_visited(const void *heap, const void *area, void *block, size_t size,
                            void *unused)
{
    (void)heap, (void)area, (void)size, (void)unused;
    if (block != NULL)
        release_end(release_begin(&extended_allocator, block));
    return true;
}

/* Frees every block of a heap at once. */
HOOK(mi_heap_destroy)
{
    if (a != 0 && visit_heap != NULL)
        visit_heap(a, true, (size_t)release_visited, 0);
    self.in_allocator++;
    real_mi_heap_destroy(a, b, c, d);
    self.in_allocator--;
    return NULL;
}

/* Frees a block only if it is mimalloc's. */
HOOK(mi_cfree)
{
    bool frees = is_in_heap != NULL && (uint8_t)(uintptr_t)is_in_heap(a, 0, 0, 0);
    void *outer = release_begin(&extended_allocator, frees ? (void *)a : NULL);
    real_mi_cfree(a, b, c, d);
    release_end(outer);
    return NULL;
}

#define DEFINE(shape, ...) shape(__VA_ARGS__)
#define LIST(shape, ...) LIST_NAME(__VA_ARGS__, 0),
#define LIST_NAME(name, ...) BINDING(name)

EXTENSIONS(DEFINE)

static const struct binding bindings[] = {BINDING(xallocx), BINDING(mi_heap_destroy),
                                          BINDING(mi_cfree), EXTENSIONS(LIST)};
_Static_assert(COUNT_OF(bindings) <= MAX_BINDINGS, "too many for one call");
const struct binding_list extension_hooks = {bindings, COUNT_OF(bindings)};

/* mimalloc keeps its own tables in blocks, some of which it gets or frees by its public names. */
static void hide_internal_calls(void)
{
    struct binding originals[MAX_BINDINGS];
    for (size_t i = 0; i < COUNT_OF(bindings); i++)
        originals[i] = (struct binding){bindings[i].name, *bindings[i].original, NULL};
    patch_imports(extended_allocator.module, originals, COUNT_OF(bindings));
}

void extensions_use(void *heap_visitor, void *heap_test)
{
    visit_heap = heap_visitor;
    is_in_heap = heap_test;
}

void extensions_redirect(void)
{
    if (extended_allocator.is_glibc || !extended_allocator.is_known || allocator_is_linked())
        return;
    extensions_use(dynamic_find_in(extended_allocator.module, "mi_heap_visit_blocks").address,
                   dynamic_find_in(extended_allocator.module, "mi_is_in_heap_region").address);
    patch_everywhere(extended_allocator.module, bindings, COUNT_OF(bindings));
    if (visit_heap != NULL)
        hide_internal_calls();
}
