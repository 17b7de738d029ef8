/* Blocks of every shape that a sample could get wrong, each from a function of its own. A forked
 * child frees half of what it inherits. In the end everything is freed. */
#include "../scenarios/scenario.h"
#include <sys/wait.h>

enum { KINDS = 6, MOST = 100000 };

static void *volatile blocks[KINDS][MOST];

static NOINLINE void *small(void)
{
    return memset(malloc(120), 1, 120);
}
static NOINLINE void *straddling(void)
{
    return memset(malloc(6000), 1, 6000);
}
static NOINLINE void *large(void)
{
    return memset(malloc(100000), 1, 100000);
}
static NOINLINE void *aligned(void)
{
    return memset(aligned_alloc(4096, 4096), 1, 4096);
}

static NOINLINE void *grown(void)
{
    void *block = NULL;
    for (size_t size = 50; size < 4000; size *= 3)
        block = memset(realloc(block, size), 1, size);
    return block;
}

static NOINLINE void *shrunk(void)
{
    return memset(realloc(malloc(70000), 9000), 1, 9000);
}
static NOINLINE void temporary(void)
{
    free(blocks[0][MOST - 1] = malloc(40));
}

static void free_from(int first, int step)
{
    for (int kind = 0; kind < KINDS; kind++) {
        for (int i = first; i < MOST - 1; i += step)
            free(blocks[kind][i]);
    }
}

int main(void)
{
    static void *(*const makers[KINDS])(void) = {small, straddling, large, aligned, grown, shrunk};
    static const int counts[KINDS] = {MOST - 1, 2000, 100, 3000, 9000, 1300};
    for (int kind = 0; kind < KINDS; kind++) {
        for (int i = 0; i < counts[kind]; i++)
            blocks[kind][i] = makers[kind]();
    }
    for (int i = 0; i < 500000; i++)
        temporary();
    checkpoint("full");
    if (fork() == 0) {
        free_from(1, 2);
        checkpoint("child");
        _exit(0);
    }
    wait(NULL);
    free_from(0, 1);
    return 0;
}
