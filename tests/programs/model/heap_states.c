/* heap_states KIND THREADS: each thread in turn leaves glibc's heap in some state, and sleeps. The
 * program prints the allocator's own figures, waits for its input to end, and trims. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stddef.h>

#include "scenarios/scenario.h"

enum { SLOTS = 200000 };
static void *volatile slots[SLOTS], *volatile kept;
static pthread_barrier_t turn;

static void *filled(size_t size)
{
    return memset(malloc(size), 1, size);
}

static void fill_and_free(int count, size_t size)
{
    for (int i = 0; i < count; i++)
        slots[i] = filled(size);
    for (int i = 0; i < count; i++)
        free(slots[i]);
}

/* Freeing a mapped block raises the trim threshold to twice its size. */
static void tops(void)
{
    free(kept = malloc(8 * MIB));
    fill_and_free(2000, 10000);
    fill_and_free(1000, 10000);
}

static void padded(void)
{
    fill_and_free(2000, 10000);
}

static void caches(void)
{
    for (int i = 0; i < 64 * 7; i++)
        slots[i] = filled(24 + i % 64 * 16);
    for (int i = 0; i < 64 * 7; i++)
        free(slots[i]);
}

/* A trim joins these, and so the top takes in the half that lies above the kept block. */
static void fast_bins(void)
{
    for (int i = 0; i < SLOTS; i++) {
        slots[i] = filled(56);
        if (i == SLOTS / 2)
            kept = filled(2000);
    }
    for (int i = 0; i < SLOTS; i++)
        free(slots[i]);
}

/* Every name for libc's malloc leads to the tracer, but a second copy shows where it lies. */
static void unseen(void)
{
    void *copy = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_LAZY);
    ptrdiff_t distance = (char *)dlsym(copy, "malloc") - (char *)dlsym(copy, "puts");
    void *(*own_malloc)(size_t) = (void *)((char *)dlsym(RTLD_NEXT, "puts") + distance);
    for (int i = 0; i < 8000; i++)
        kept = memset(own_malloc(1000), 1, 1000);
}

/* Threads free each other's blocks, of every kind. */
static void mixed(void)
{
    for (int i = 0; i < 6000; i++) {
        size_t size = 1 + rand() % (i % 1000 == 0 ? 900000 : i % 3 == 0 ? 20000 : 200);
        free(slots[i]);
        slots[i] = i % 7 == 0 ? memset(memalign(64 << i % 9, size), 1, size) : filled(size);
    }
    for (int i = 0; i < 6000; i++) {
        if (rand() % 8 != 0) {
            free(slots[i]);
            slots[i] = NULL;
        }
    }
}

/* More than one of an arena's heaps can hold. */
static void large(void)
{
    for (int i = 0; i < 1500; i++)
        slots[i] = filled(50000);
    for (int i = 0; i < 1500; i++)
        if (i % 3 != 2)
            free(slots[i]);
}

static void survivors(void)
{
    for (int i = 0; i < SLOTS / 4; i++) {
        slots[i] = filled(1000);
        if (i % 3 == 0)
            kept = filled(40);
    }
    for (int i = 0; i < SLOTS / 4; i++)
        free(slots[i]);
}

static void overrun(void)
{
    kept = filled(4 * MIB);
    kept = filled(2000);
    slots[0] = filled(2000);
    memset(kept, 0x40, 2016);
}

static void own_brk(void)
{
    kept = filled(4 * MIB);
    memset(sbrk(MIB), 0x40, MIB);
    for (int i = 0; i < 100; i++)
        kept = filled(10000);
}

static void written_after_free(void)
{
    slots[0] = filled(2000);
    kept = filled(2000);
    free(slots[0]);
    malloc_info(0, stderr);
    memset(slots[0], 0, sizeof(void *));
    checkpoint("idle");
    while (read(STDIN_FILENO, &(char){0}, 1) > 0)
        continue;
    _exit(0);
}

/* glibc 2.43 miscounts at each step. */
static void growing(void)
{
    for (size_t size = MIB; size < 4 * MIB; size += 8192)
        kept = memset(realloc(kept, size), 1, size);
    caches();
}

/* The main arena goes on in mappings. */
static void blocked_brk(void)
{
    size_t page = sysconf(_SC_PAGESIZE);
    kept = filled(2000);
    void *above = (void *)(((size_t)sbrk(0) + page - 1) & -page);
    require(mmap(above, page, PROT_READ, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == above, "mmap");
    mixed();
}

/* The bins are too long to follow link by link, and in no order. */
static void shuffled(void)
{
    for (int i = 0; i < SLOTS; i++)
        slots[i] = filled(24 + i % 3 * 16);
    for (int i = 0; i < SLOTS; i++) {
        int slot = rand() % SLOTS;
        free(slots[slot]);
        slots[slot] = NULL;
    }
}

/* Pages of the program's own start as mapped chunks do. One claims to reach over a real chunk. */
static void impostors(void)
{
    for (int i = 0; i < 3; i++)
        kept = filled(MIB);
    size_t *own = mmap(NULL, MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    own[MIB / 4 / sizeof *own + 1] = 0x20002;
    own[MIB / 2 / sizeof *own + 1] = 0x170002;
}

static void (*work)(void);

static void *serve(void *unused)
{
    work();
    pthread_barrier_wait(&turn);
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*work)(void);
    } kinds[] = {{"tops", tops},
                 {"padded", padded},
                 {"caches", caches},
                 {"fast_bins", fast_bins},
                 {"unseen", unseen},
                 {"mixed", mixed},
                 {"large", large},
                 {"survivors", survivors},
                 {"overrun", overrun},
                 {"own_brk", own_brk},
                 {"growing", growing},
                 {"impostors", impostors},
                 {"blocked_brk", blocked_brk},
                 {"shuffled", shuffled},
                 {"written_after_free", written_after_free}};
    for (size_t i = 0; argc == 3 && i < sizeof kinds / sizeof *kinds; i++)
        work = strcmp(argv[1], kinds[i].name) == 0 ? kinds[i].work : work;
    require(work != NULL, "usage");
    pthread_barrier_init(&turn, NULL, 2);
    for (int i = 0; i < atoi(argv[2]); i++) {
        require(pthread_create(&(pthread_t){0}, NULL, serve, NULL) == 0, "pthread_create");
        pthread_barrier_wait(&turn);
    }
    if (atoi(argv[2]) == 0)
        work();
    malloc_info(0, stderr);
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 info = mallinfo2();
#else
    struct mallinfo info = mallinfo();
#endif
    print_figure("in_use", info.uordblks + info.hblkhd);
    checkpoint("idle");
    while (read(STDIN_FILENO, &(char){0}, 1) > 0)
        continue;
    malloc_trim(0);
    checkpoint("trimmed");
    return 0;
}
