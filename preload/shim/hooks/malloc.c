/* The exported malloc family. */
#include <malloc.h>
#include <stdlib.h>

#include "preload/shim/elf/dynamic.h"
#include "preload/shim/hooks/blocks.h"
#include "preload/shim/hooks/hooks.h"
#include "preload/shim/hooks/patch.h"

EXPORT void *malloc(size_t size)
{
    return traced_malloc(&next_allocator, CALLER, size);
}

EXPORT void *calloc(size_t count, size_t size)
{
    return traced_calloc(&next_allocator, CALLER, count, size);
}

EXPORT void free(void *block)
{
    traced_free(&next_allocator, (struct caller){.ip = (uintptr_t)__builtin_return_address(0)},
                block);
}

EXPORT void *realloc(void *block, size_t size)
{
    return traced_realloc(&next_allocator, CALLER, block, size);
}

EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
    struct call call = {CALLER, &next_allocator, RING_RESIZED, array_bytes(count, size), 0};
    if (call.size == UINT64_MAX) {
        record_block_failure(&call, ENOMEM);
        errno = ENOMEM;
        return NULL;
    }
    /* As in libc, the block goes to whichever realloc the program uses. */
    ensure_started();
    if (program_realloc != NULL)
        return program_realloc(block, (size_t)call.size);
    return traced_realloc(&next_allocator, call.caller, block, (size_t)call.size);
}

EXPORT int posix_memalign(void **out, size_t alignment, size_t size)
{
    return traced_posix_memalign(&next_allocator, CALLER, out, alignment, size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    return traced_memalign(&next_allocator, CALLER, &next_allocator.aligned_alloc, alignment, size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    return traced_memalign(&next_allocator, CALLER, &next_allocator.memalign, alignment, size);
}

EXPORT void *valloc(size_t size)
{
    struct call call = {CALLER, &next_allocator, RING_ALIGNED, size, CPU_PAGE_BYTES};
    allocation_begin();
    return allocation_end(&call, next_allocator.valloc(size));
}

/* jemalloc has no pvalloc, so the block is glibc's. */
EXPORT void *pvalloc(size_t size)
{
    allocation_begin();
    bool from_libc = next_allocator.pvalloc == libc_allocator.pvalloc;
    struct call call = {CALLER, from_libc ? &libc_allocator : &next_allocator, RING_ALIGNED, size,
                        CPU_PAGE_BYTES};
    return allocation_end(&call, next_allocator.pvalloc(size));
}

void blocks_redirect(void)
{
    static const char *const names[] = {
        "malloc",         "calloc",   "free",          "realloc", "reallocarray",
        "posix_memalign", "memalign", "aligned_alloc", "valloc",  "pvalloc"};
    struct binding bindings[COUNT_OF(names)];
    if (dynamic_find_first("malloc").module == dynamic_shim())
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        bindings[i] =
            (struct binding){names[i], dynamic_find_in(dynamic_shim(), names[i]).address, NULL};
    patch_everywhere(next_allocator.module, bindings, COUNT_OF(bindings));
}
