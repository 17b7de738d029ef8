/* slab_states KIND THREADS: each thread in turn leaves jemalloc's, tcmalloc's or mimalloc's heap in
 * some state, and sleeps. The program prints the blocks that it holds and the allocator's own
 * figures, waits for its input to end, and has the allocator release what it can. */
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "scenarios/scenario.h"

#define WEAK __attribute__((weak))
WEAK int mallctl(const char *, void *, size_t *, void *, size_t);
WEAK int MallocExtension_GetNumericProperty(const char *, size_t *);
WEAK void MallocExtension_ReleaseFreeMemory(void);
WEAK void mi_collect(bool);
WEAK void *mi_heap_get_default(void);

struct mi_area {
    void *blocks;
    size_t reserved, committed, used, block_size;
};
WEAK bool mi_heap_visit_blocks(const void *, bool,
                               bool (*)(const void *, const struct mi_area *, void *, size_t,
                                        void *),
                               void *);

enum { SLOTS = 100000, MAX_HEAPS = 64 };
static void *volatile slots[SLOTS];
static void *heaps[MAX_HEAPS];
static size_t heap_count;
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
    if (mi_heap_get_default && heap_count < MAX_HEAPS)
        heaps[heap_count++] = mi_heap_get_default();
}

static void *serve(void *unused)
{
    take_turn();
    pthread_barrier_wait(&turn);
    pause();
    return unused;
}

static size_t jemalloc_figure(const char *name)
{
    size_t value = 0, size = sizeof value;
    mallctl(name, &value, &size, NULL, 0);
    return value;
}

static void print_jemalloc(void)
{
    size_t page = jemalloc_figure("arenas.page");
    require(mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t)) == 0, "mallctl");
    print_figure("allocated", jemalloc_figure("stats.allocated"));
    print_figure("active", jemalloc_figure("stats.active"));
    print_figure("dirty", jemalloc_figure("stats.arenas.4096.pdirty") * page);
    print_figure("thread_cache", jemalloc_figure("stats.arenas.4096.tcache_bytes"));
}

static size_t tcmalloc_figure(const char *name)
{
    size_t value;
    require(MallocExtension_GetNumericProperty(name, &value), name);
    return value;
}

static void print_tcmalloc(void)
{
    size_t cached = tcmalloc_figure("tcmalloc.thread_cache_free_bytes") +
                    tcmalloc_figure("tcmalloc.transfer_cache_free_bytes");
    size_t dirty = tcmalloc_figure("tcmalloc.pageheap_free_bytes");
    print_figure("allocated", tcmalloc_figure("generic.current_allocated_bytes") + cached);
    print_figure("active", tcmalloc_figure("generic.heap_size") - dirty -
                               tcmalloc_figure("tcmalloc.pageheap_unmapped_bytes"));
    print_figure("dirty", dirty);
    print_figure("thread_cache", cached);
}

static bool add_area(const void *heap, const struct mi_area *area, void *block, size_t size,
                     void *sums)
{
    (void)heap, (void)block, (void)size;
    ((size_t *)sums)[0] += area->used * area->block_size;
    ((size_t *)sums)[1] += (area->reserved + 0xffff) & ~(size_t)0xffff;
    return true;
}

static void print_mimalloc(void)
{
    size_t sums[2] = {0};
    for (size_t i = 0; i < heap_count; i++)
        mi_heap_visit_blocks(heaps[i], false, add_area, sums);
    print_figure("allocated", sums[0]);
    print_figure("active", sums[1]);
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
    (mallctl ? print_jemalloc : mi_collect ? print_mimalloc : print_tcmalloc)();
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
