/* The entry points that jemalloc, tcmalloc and mimalloc have beside the standard ones. They are
 * rebound, not exported: libraries test for these names to learn which allocator they run on. */
#include "preload/shim/hooks/hooks.h"
#include "preload/shim/hooks/shapes.h"

enum { MALLOCX_ALIGNMENT_MASK = 63, MALLOCX_ZERO = 64 };

static enum ring_tag mallocx_tag(size_t flags)
{
    if (flags & MALLOCX_ALIGNMENT_MASK)
        return RING_ALIGNED;
    return flags & MALLOCX_ZERO ? RING_CALLOC : RING_MALLOC;
}

/* Resizes in place as far as it can, and returns the usable size that the block then has. */
HOOK(xallocx)
{
    struct call call = {CALLER, &next_allocator, RING_RESIZED, b, 0};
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
        struct allocator allocator = next_allocator; \
        allocator.posix_memalign = (int (*)(void **, size_t, size_t))(void *)real_##name; \
        (void)d; \
        return (void *)(intptr_t)traced_posix_memalign(&allocator, CALLER, (void **)a, b, c); \
    }

/* Each line gives the shape, then the name and what that shape needs. */
#define EXTENSIONS(X) \
    X(ALLOCATING, mallocx, mallocx_tag(b), a, (size_t)1 << (b & MALLOCX_ALIGNMENT_MASK)) \
    X(RESIZING, rallocx, a, b, false) \
    X(RELEASING, dallocx) \
    X(RELEASING, sdallocx) \
    X(RELEASING, free_sized) \
    X(RELEASING, free_aligned_sized) \
    X(ALLOCATING, tc_malloc, RING_MALLOC, a, 0) \
    X(ALLOCATING, tc_malloc_skip_new_handler, RING_MALLOC, a, 0) \
    X(ALLOCATING, tc_calloc, RING_CALLOC, array_bytes(a, b), 0) \
    X(ALLOCATING, tc_memalign, RING_ALIGNED, b, a) \
    X(ALLOCATING, tc_valloc, RING_ALIGNED, a, cpu_page_bytes()) \
    X(ALLOCATING, tc_pvalloc, RING_ALIGNED, a, cpu_page_bytes()) \
    X(ALLOCATING, tc_new, RING_MALLOC, a, 0) \
    X(ALLOCATING, tc_newarray, RING_MALLOC, a, 0) \
    X(POSIX_MEMALIGN, tc_posix_memalign) \
    X(RESIZING, tc_realloc, a, b, b == 0) \
    X(RELEASING, tc_free) \
    X(RELEASING, tc_free_sized) \
    X(RELEASING, tc_cfree) \
    X(RELEASING, tc_delete) \
    X(RELEASING, tc_delete_sized) \
    X(RELEASING, tc_deletearray) \
    X(RELEASING, tc_deletearray_sized) \
    X(ALLOCATING, mi_malloc, RING_MALLOC, a, 0) \
    X(ALLOCATING, mi_malloc_small, RING_MALLOC, a, 0) \
    X(ALLOCATING, mi_mallocn, RING_MALLOC, array_bytes(a, b), 0) \
    X(ALLOCATING, mi_zalloc, RING_CALLOC, a, 0) \
    X(ALLOCATING, mi_zalloc_small, RING_CALLOC, a, 0) \
    X(ALLOCATING, mi_calloc, RING_CALLOC, array_bytes(a, b), 0) \
    X(ALLOCATING, mi_malloc_aligned, RING_ALIGNED, a, b) \
    X(ALLOCATING, mi_zalloc_aligned, RING_ALIGNED, a, b) \
    X(ALLOCATING, mi_calloc_aligned, RING_ALIGNED, array_bytes(a, b), c) \
    X(ALLOCATING, mi_memalign, RING_ALIGNED, b, a) \
    X(ALLOCATING, mi_aligned_alloc, RING_ALIGNED, b, a) \
    X(ALLOCATING, mi_new, RING_MALLOC, a, 0) \
    X(ALLOCATING, mi_new_nothrow, RING_MALLOC, a, 0) \
    X(ALLOCATING, mi_new_n, RING_MALLOC, array_bytes(a, b), 0) \
    X(ALLOCATING, mi_new_aligned, RING_ALIGNED, a, b) \
    X(ALLOCATING, mi_new_aligned_nothrow, RING_ALIGNED, a, b) \
    X(ALLOCATING, mi_strdup, RING_MALLOC, a != 0 ? strlen((char *)a) + 1 : 0, 0) \
    X(ALLOCATING, mi_strndup, RING_MALLOC, a != 0 ? strnlen((char *)a, b) + 1 : 0, 0) \
    X(ALLOCATING, strdup, RING_MALLOC, strlen((char *)a) + 1, 0) \
    X(ALLOCATING, strndup, RING_MALLOC, strnlen((char *)a, b) + 1, 0) \
    X(POSIX_MEMALIGN, mi_posix_memalign) \
    X(RESIZING, mi_realloc, a, b, false) \
    X(RESIZING, mi_reallocn, a, array_bytes(b, c), false) \
    X(RESIZING, mi_reallocf, a, b, true) \
    X(RESIZING, mi_rezalloc, a, b, false) \
    X(RESIZING, mi_recalloc, a, array_bytes(b, c), false) \
    X(RESIZING, mi_realloc_aligned, a, b, false) \
    X(RELEASING, mi_free) \
    X(RELEASING, mi_free_size) \
    X(RELEASING, mi_free_aligned) \
    X(RELEASING, mi_free_size_aligned)

#define DEFINE(shape, ...) shape(__VA_ARGS__)
#define LIST(shape, ...) LIST_NAME(__VA_ARGS__, 0),
#define LIST_NAME(name, ...) BINDING(name)

EXTENSIONS(DEFINE)

void extensions_redirect(void)
{
    static const struct binding bindings[] = {BINDING(xallocx), EXTENSIONS(LIST)};
    _Static_assert(COUNT_OF(bindings) <= MAX_BINDINGS, "too many for one call");
    if (!next_allocator.is_glibc && next_allocator.is_known)
        patch_everywhere(next_allocator.module, bindings, COUNT_OF(bindings));
}
