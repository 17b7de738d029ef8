/* The exported malloc family and mapping functions. Only these can be called before the shim has
 * started, so each starts it; every other hook is put in place by start-up itself. */
#include <malloc.h>
#include <stdlib.h>

#include "preload/shim/elf/journal.h"
#include "preload/shim/elf/patch.h"
#include "preload/shim/hooks/blocks.h"
#include "preload/shim/hooks/segments.h"
#include "preload/shim/start/startup.h"

EXPORT void *malloc(size_t size)
{
    ensure_started();
    return traced_malloc(&next_allocator, CALLER, size);
}

EXPORT void *calloc(size_t count, size_t size)
{
    ensure_started();
    return traced_calloc(&next_allocator, CALLER, count, size);
}

EXPORT void free(void *block)
{
    if (block == NULL)
        return;
    ensure_started();
    traced_free(&next_allocator, (struct caller){.ip = (uintptr_t)__builtin_return_address(0)},
                block);
}

EXPORT void *realloc(void *block, size_t size)
{
    ensure_started();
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
    ensure_started();
    return traced_posix_memalign(&next_allocator, CALLER, out, alignment, size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    ensure_started();
    return traced_memalign(&next_allocator, CALLER, next_allocator.aligned_alloc, alignment, size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    ensure_started();
    return traced_memalign(&next_allocator, CALLER, next_allocator.memalign, alignment, size);
}

EXPORT void *valloc(size_t size)
{
    struct call call = {CALLER, &next_allocator, RING_ALIGNED, size, cpu_page_bytes()};
    ensure_started();
    allocation_begin();
    return allocation_end(&call, next_allocator.valloc(size));
}

/* jemalloc has no pvalloc, so the block is glibc's. */
EXPORT void *pvalloc(size_t size)
{
    ensure_started();
    allocation_begin();
    bool from_libc = next_allocator.pvalloc == libc_allocator.pvalloc;
    struct call call = {CALLER, from_libc ? &libc_allocator : &next_allocator, RING_ALIGNED, size,
                        cpu_page_bytes()};
    return allocation_end(&call, next_allocator.pvalloc(size));
}

static long forward(struct mapping_call *call)
{
    ensure_started();
    return segments_forward(call);
}

MAPPING_FUNCTIONS(EXPORT, , forward)

void exports_redirect(void)
{
    static const char *const names[] = {
        "reallocarray",   "malloc",   "calloc",        "free",   "realloc",
        "posix_memalign", "memalign", "aligned_alloc", "valloc", "pvalloc"};
    struct binding bindings[COUNT_OF(names)];
    if (dynamic_find_first("malloc").module == shim_module)
        return;
    /* The rest are then seen at their entries. */
    size_t count = fragtrace_attach_state.entries_state == ENTRIES_PATCHED ? 1 : COUNT_OF(names);
    for (size_t i = 0; i < count; i++)
        bindings[i] =
            (struct binding){names[i], dynamic_find_in(shim_module, names[i]).address, NULL};
    patch_everywhere(next_allocator.module, bindings, count);
}
