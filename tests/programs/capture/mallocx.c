/* Uses jemalloc's own interface beside the standard one, and prints stats.allocated at two marks.
 */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <jemalloc/jemalloc.h>
#include <stdint.h>

static void *volatile sink;

static void measure(const char *label)
{
    uint64_t epoch = 1;
    size_t allocated, size = sizeof allocated;
    mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);
    mallctl("epoch", NULL, NULL, &epoch, sizeof epoch);
    require(mallctl("stats.allocated", &allocated, &size, NULL, 0) == 0, "stats.allocated");
    fragtrace_mark(label);
    print_figure(label, allocated);
}

static NOINLINE void leak_by_mallocx(size_t size)
{
    sink = mallocx(size, 0);
    sink = mallocx(size, MALLOCX_ZERO | MALLOCX_ALIGN(256));
    sink = rallocx(mallocx(10, 0), size, 0);
    sink = realloc(malloc(10), size);
    dallocx(mallocx(size, 0), 0);
    sdallocx(malloc(size), size, 0);
    free(mallocx(size, 0));
}

static NOINLINE void resize_in_place(void)
{
    void *large = mallocx(4 * MIB, 0), *small = mallocx(10, 0);
    xallocx(large, MIB, 0, 0);
    xallocx(small, MIB, 0, 0);
}

int main(void)
{
    free(sink = malloc(1));
    measure("before");
    for (size_t size = 100; size <= 10000; size += 100)
        leak_by_mallocx(size);
    resize_in_place();
    measure("after");
    return 0;
}
