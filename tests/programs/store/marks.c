/* Holds BLOCKS blocks with holes between them, and replaces CHANGES of them before each of MARKS
 * marks. Usage: marks BLOCKS MARKS CHANGES */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../preload/include/fragtrace.h"

static __attribute__((noinline)) void *allocate(int depth, size_t size)
{
    return depth > 0 ? allocate(depth - 1, size) : malloc(size);
}

/* A few are large, and only partly written. */
static void *any_block(void)
{
    size_t size = random() % 4000 == 0 ? 120000 : 8 + random() % 100;
    return memset(allocate((int)(random() % 4), size), 1, size < 9000 ? size : 9000);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    long count = atol(argv[1]), marks = atol(argv[2]), changes = atol(argv[3]);
    void **blocks = calloc(count, sizeof *blocks);
    for (long i = 0; i < count; i++)
        blocks[i] = any_block();
    for (long i = 0; i < count; i += 7) {
        free(blocks[i]);
        blocks[i] = NULL;
    }
    for (long mark = 0; mark < marks; mark++) {
        for (long i = 0, first = random(); i < changes; i++) {
            void **block = &blocks[(first + i) % count];
            free(*block);
            *block = i % 3 == 0 ? any_block() : NULL;
        }
        if (mark == marks / 3)
            malloc_trim(0);
        if (mark == marks / 2 && fork() > 0)
            wait(NULL);
        fragtrace_mark("round");
    }
    return 0;
}
