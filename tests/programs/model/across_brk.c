/* Maps memory across the empty brk heap, which the kernel then calls "[heap]". Exits with 77 where
 * there is no room below it. */
#include "scenarios/scenario.h"

static NOINLINE void *map_across(char *point, size_t reach)
{
    return mmap(point - reach, 2 * reach, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE,
                -1, 0);
}

int main(void)
{
    if (map_across(sbrk(0), (size_t)getpagesize()) == MAP_FAILED)
        return 77;
    checkpoint("mapped");
    return 0;
}
