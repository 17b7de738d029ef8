#include "analyzer/store/huge_heap.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LARGE_BYTES = 16 << 20, STEP_BYTES = 32 << 20 };

/* The kernel does not carry the advice over to what the break gains later. */
void huge_heap_follow(void)
{
    static uintptr_t first, advised;
    uintptr_t end = (uintptr_t)sbrk(0);
    if (first == 0)
        first = end & -(uintptr_t)getpagesize();
    if (end == advised || end < first + LARGE_BYTES)
        return;
    mallopt(M_TOP_PAD, STEP_BYTES);
    madvise((void *)first, end - first, MADV_HUGEPAGE);
    advised = end;
}
