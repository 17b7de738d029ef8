/* Patterns that a naive replay gets wrong. Usage: patterns sparse|fork|resize|threads
 * Each ends at the mark "done". */
#include "scenarios/scenario.h"
#include <pthread.h>
#include <sys/wait.h>

enum { MANY = 40000 };

static void *volatile blocks[MANY];

static NOINLINE void *filled(size_t size_bytes)
{
    return memset(malloc(size_bytes), 1, size_bytes);
}

/* A gigabyte is allocated and 30 MiB of it written to. Another 20 MiB never came from malloc. */
static void sparse(void)
{
    for (int i = 0; i < 100; i++)
        blocks[i] = memset(malloc(10 * MIB), 1, 100000);
    for (int i = 100; i < 5100; i++)
        blocks[i] = memset(malloc(60000), 1, 100);
    for (int i = 0; i < 100; i++) {
        blocks[MANY - 1] = malloc(1024 * MIB);
        free(blocks[MANY - 1]);
    }
    memset(mmap(NULL, 20 * MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0), 1, 20 * MIB);
}

/* The child frees most of what it inherited; the parent then allocates what the child never has. */
static void forked(void)
{
    for (int i = 0; i < MANY; i++)
        blocks[i] = filled(1000);
    if (fork() != 0) {
        blocks[0] = filled(100 * MIB);
        wait(NULL);
        _exit(0);
    }
    for (int i = 0; i < MANY; i++) {
        if (i % 100 != 0)
            free(blocks[i]);
    }
    blocks[1] = filled(15 * MIB);
}

static void resize(void)
{
    for (size_t size = 100; size <= 25600; size *= 2) {
        for (int i = 0; i < 1500; i++)
            blocks[i] = memset(realloc(blocks[i], size), 1, size);
    }
    require(realloc(blocks[0], (size_t)1 << 60) == NULL, "realloc");
    for (int i = 1500; i < 3500; i++)
        blocks[i] = memset(aligned_alloc(4096, 4096), 1, 4096);
}

static void *work(void *first)
{
    for (long i = (long)first; i < (long)first + 100; i++)
        blocks[i] = filled(1000);
    return NULL;
}

/* Each thread inherits the arena of the one before, and another thread frees its blocks. */
static void threads(void)
{
    for (long first = 0; first < MANY; first += 100) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, (void *)first);
        pthread_join(thread, NULL);
        for (long i = first; i < first + 50; i++)
            free(blocks[i]);
    }
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage");
    if (strcmp(argv[1], "sparse") == 0)
        sparse();
    else if (strcmp(argv[1], "fork") == 0)
        forked();
    else if (strcmp(argv[1], "resize") == 0)
        resize();
    else
        threads();
    checkpoint("done");
    return 0;
}
