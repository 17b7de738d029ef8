/* slab_states KIND THREADS: each thread in turn leaves jemalloc's, tcmalloc's or mimalloc's heap in
 * some state, and sleeps. The program prints the blocks that it holds and the allocator's own
 * figures, waits for its input to end, and has the allocator release what it can. */
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>

#include "model/slab_figures.h"

enum { SLOTS = 100000 };
static void *volatile slots[SLOTS];
static pthread_barrier_t turn;

static void *filled(size_t size)
{
    return memset(malloc(size), 1, size);
}

static void release(int slot)
{
    free(slots[slot]);
    slots[slot] = NULL;
}

/* Threads free each other's blocks, of every size. */
static void mixed(void)
{
    for (int i = 0; i < 6000; i++) {
        release(i);
        slots[i] = filled(1 + rand() % (i % 1000 == 0 ? 3000000 : i % 3 == 0 ? 20000 : 200));
    }
    for (int i = 0; i < 6000; i++)
        if (rand() % 8 != 0)
            release(i);
}

/* Each slab keeps a block, though most of its pages have none. */
static void survivors(void)
{
    for (int i = 0; i < SLOTS; i++)
        slots[i] = filled(440);
    for (int i = 0; i < SLOTS; i++)
        if (i % 17 != 0)
            release(i);
}

static void burst(void)
{
    for (int i = 0; i < 2000; i++)
        slots[i] = filled(40000);
    for (int i = 20; i < 2000; i++)
        release(i);
}

static void in_use(void)
{
    for (int i = 0; i < SLOTS / 2; i++)
        slots[i] = filled(1000);
}

/* It writes to a block that it has freed, where tcmalloc and mimalloc keep a link. */
static void damaged(void)
{
    mixed();
    void *volatile block = filled(100), *volatile other = filled(100);
    free(other);
    free(block);
    *(volatile size_t *)block = 0x4040404040;
}

static void (*work)(void);

static void take_turn(void)
{
    work();
    count_this_thread();
}

static void *serve(void *unused)
{
    take_turn();
    pthread_barrier_wait(&turn);
    pause();
    return unused;
}

static void print_blocks(void)
{
    static char line[64];
    for (int i = 0; i < SLOTS; i++) {
        if (slots[i] == NULL)
            continue;
        int length = sprintf(line, "%zu %zu\n", (size_t)slots[i], malloc_usable_size(slots[i]));
        require(write(STDOUT_FILENO, line, length) == length, "write");
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*work)(void);
    } kinds[] = {{"mixed", mixed},
                 {"survivors", survivors},
                 {"burst", burst},
                 {"in_use", in_use},
                 {"damaged", damaged}};
    for (size_t i = 0; argc == 3 && i < sizeof kinds / sizeof *kinds; i++)
        work = strcmp(argv[1], kinds[i].name) == 0 ? kinds[i].work : work;
    require(work != NULL, "usage");
    pthread_barrier_init(&turn, NULL, 2);
    for (int i = 0; i < atoi(argv[2]); i++) {
        require(pthread_create(&(pthread_t){0}, NULL, serve, NULL) == 0, "pthread_create");
        pthread_barrier_wait(&turn);
    }
    take_turn();
    if (work == mixed)
        print_blocks();
    print_own_figures();
    checkpoint("idle");
    while (read(STDIN_FILENO, &(char){0}, 1) > 0)
        continue;
    if (work == damaged)
        _exit(0);
    if (mallctl)
        mallctl("arena.4096.purge", NULL, NULL, NULL, 0);
    else if (mi_collect)
        mi_collect(true);
    else
        MallocExtension_ReleaseFreeMemory();
    checkpoint("trimmed");
    for (int i = 0; i < SLOTS; i++)
        release(i);
    return 0;
}
