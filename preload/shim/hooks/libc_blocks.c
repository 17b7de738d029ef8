/* A library loaded with RTLD_DEEPBIND looks in libc before the shim. libc's symbol table is made to
 * give these hooks, which forward to libc's allocator even when the program uses another. So do
 * libc's other names for those functions, which the shim does not export. */
#include "preload/shim/elf/journal.h"
#include "preload/shim/elf/patch.h"
#include "preload/shim/hooks/blocks.h"
#include "preload/shim/hooks/hooks.h"

static void *libc_malloc(size_t size)
{
    return traced_malloc(&libc_allocator, CALLER, size);
}

static void *libc_calloc(size_t count, size_t size)
{
    return traced_calloc(&libc_allocator, CALLER, count, size);
}

static void libc_free(void *block)
{
    traced_free(&libc_allocator, CALLER, block);
}

static void *libc_realloc(void *block, size_t size)
{
    return traced_realloc(&libc_allocator, CALLER, block, size);
}

static int libc_posix_memalign(void **out, size_t alignment, size_t size)
{
    return traced_posix_memalign(&libc_allocator, CALLER, out, alignment, size);
}

static void *libc_aligned_alloc(size_t alignment, size_t size)
{
    return traced_memalign(&libc_allocator, CALLER, libc_allocator.aligned_alloc, alignment, size);
}

static void *libc_memalign(size_t alignment, size_t size)
{
    return traced_memalign(&libc_allocator, CALLER, libc_allocator.memalign, alignment, size);
}

static void *libc_valloc(size_t size)
{
    return traced_memalign(&libc_allocator, CALLER, libc_allocator.memalign, cpu_page_bytes(),
                           size);
}

static void *libc_pvalloc(size_t size)
{
    struct call call = {CALLER, &libc_allocator, RING_ALIGNED, size, cpu_page_bytes()};
    allocation_begin();
    return allocation_end(&call, libc_allocator.pvalloc(size));
}

void libc_blocks_redirect(void)
{
    static const struct binding bindings[] = {
        {"malloc", (void *)libc_malloc, NULL},
        {"calloc", (void *)libc_calloc, NULL},
        {"free", (void *)libc_free, NULL},
        {"realloc", (void *)libc_realloc, NULL},
        {"posix_memalign", (void *)libc_posix_memalign, NULL},
        {"aligned_alloc", (void *)libc_aligned_alloc, NULL},
        {"memalign", (void *)libc_memalign, NULL},
        {"valloc", (void *)libc_valloc, NULL},
        {"pvalloc", (void *)libc_pvalloc, NULL},
    };
    static const struct binding aliases[] = {
        {"__libc_malloc", (void *)libc_malloc, NULL},
        {"__libc_calloc", (void *)libc_calloc, NULL},
        {"__libc_free", (void *)libc_free, NULL},
        {"cfree", (void *)libc_free, NULL},
        {"__libc_realloc", (void *)libc_realloc, NULL},
        {"__libc_memalign", (void *)libc_memalign, NULL},
        {"__libc_valloc", (void *)libc_valloc, NULL},
        {"__libc_pvalloc", (void *)libc_pvalloc, NULL},
    };
    /* An unknown library after the shim may be a wrapper that finds libc's malloc with dlsym, and
     * hands out other addresses than it is given. Its blocks would be counted twice. */
    if (!next_allocator.is_known)
        return;
    if (next_allocator.is_glibc && fragtrace_attach_state.entries_state == ENTRIES_PATCHED)
        return;
    patch_definitions(libc_module, bindings, COUNT_OF(bindings));
    patch_everywhere(libc_module, aliases, COUNT_OF(aliases));
}
