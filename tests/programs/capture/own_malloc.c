/* Has its allocator in the executable, where no preloaded library can see the blocks. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"

static NOINLINE char *grow_own_heap(void)
{
    return mmap(NULL, 32 * MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
}

void *malloc(size_t size)
{
    static char *next;
    if (!next)
        next = grow_own_heap();
    next += (size + 15) / 16 * 16;
    return next - (size + 15) / 16 * 16;
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size + 1);
}
void *realloc(void *old, size_t size)
{
    return old ? memmove(malloc(size), old, size) : malloc(size + 1);
}
void free(void *block)
{
    (void)block;
}

int main(void)
{
    void *volatile block = reallocarray(malloc(16), 8, MIB);
    memset(block, 1, 8 * MIB);
    return 0;
}
