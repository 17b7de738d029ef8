/* Holds COUNT small blocks from eight call sites, with gaps between them, and exits without freeing
 * them. Usage: hoard COUNT */
#include <stdlib.h>

static void *volatile sink;

static __attribute__((noinline)) void *allocate(int depth, size_t size)
{
    return depth > 0 ? allocate(depth - 1, size) : malloc(size);
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    void **gaps = NULL;
    for (long i = 0; i < count; i++) {
        sink = allocate((int)(i % 8), 16 + i % 3 * 16);
        if (i % 100 == 0) {
            void **gap = malloc(200);
            *gap = gaps;
            gaps = gap;
        }
    }
    for (void **next; gaps != NULL; gaps = next) {
        next = *gaps;
        free(gaps);
    }
    return 0;
}
