/* hoarding BLOCKS BYTES: keeps that many blocks in a tree, in no order, and sets a mark. Prints how
 * long a second thread stood still meanwhile, and how long one copy of as much memory takes. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "fragtrace.h"

void **tree;
static atomic_bool done;
static double longest_gap;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void *tick(void *unused)
{
    for (double last = now(); !done; last = now()) {
        usleep(200);
        if (now() - last > longest_gap)
            longest_gap = now() - last;
    }
    return unused;
}

static void *map(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void build(size_t count, size_t size)
{
    void ***all = map(count * sizeof *all);
    for (size_t i = 0; i < count; i++) {
        size_t place = random() % (i + 1);
        all[i] = all[place];
        all[place] = memset(malloc(size), 1, size);
    }
    for (size_t i = 1; i < count; i++)
        all[(i - 1) / 2][i % 2] = all[i];
    tree = all[0];
    munmap(all, count * sizeof *all);
}

int main(int argc, char **argv)
{
    build(atol(argv[1]), atol(argv[2]));
    size_t pages = 0;
    if (fscanf(fopen("/proc/self/statm", "r"), "%*u %zu", &pages) != 1)
        return 1;
    pthread_t ticker;
    pthread_create(&ticker, NULL, tick, NULL);
    double began = now();
    fragtrace_mark("full");
    double marked = now() - began;
    done = 1;
    pthread_join(ticker, NULL);

    size_t size = pages * getpagesize();
    printf("{\"label\": \"full\", \"resident\": %zu, \"stopped\": %f, \"marked\": %f", size,
           longest_gap, marked);
    if (argc > 3) {
        char *from = memset(map(size), 1, size), *to = map(size);
        for (int pass = 0; pass < 2; pass++) {
            began = now();
            __asm__ volatile("" : : "r"(memcpy(to, from, size)) : "memory");
            printf(", \"%s\": %f", pass == 0 ? "fresh_copy" : "warm_copy", now() - began);
        }
    }
    puts("}");
    fflush(stdout);
    execl("/bin/true", "true", NULL); /* which has no scan at its end */
}
