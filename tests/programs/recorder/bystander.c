/* bystander MIB MAPPINGS [LIBRARY]: one thread takes a mark that is slow to read, while another
 * allocates and now and then loads the library. Prints the seconds that the mark took, the other
 * thread's longest wait meanwhile, and how many blocks and libraries it got through. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "fragtrace.h"

static atomic_int phase;
static double longest;
static long blocks, libraries;
static void *volatile kept;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *work(void *library)
{
    for (long round = 1; phase < 2; round++) {
        double began = now();
        for (int i = 0; i < 1000; i++)
            free(kept = malloc(64));
        bool loads = library != NULL && round % 20 == 0;
        if (loads)
            dlclose(dlopen(library, RTLD_NOW));
        double took = now() - began;
        if (phase > 0) {
            longest = took > longest ? took : longest;
            blocks += 1000;
            libraries += loads;
        }
        usleep(50);
    }
    return library;
}

static void *keep_before(void)
{
    return kept = malloc(1111);
}

static void *keep_after(void)
{
    return kept = malloc(2222);
}

/* Every other page is touched, and with MAPPINGS made a mapping of its own. */
static void spread(size_t size, size_t mappings)
{
    size_t page = (size_t)getpagesize();
    char *memory = mmap(NULL, 2 * size + mappings * page, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, 2 * size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < 2 * size; at += 2 * page)
        memory[at] = 1;
    for (size_t i = 0; i < mappings; i += 2)
        mprotect(memory + 2 * size + i * page, page, PROT_READ);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    spread((size_t)atol(argv[1]) << 20, (size_t)atol(argv[2]));
    pthread_t thread;
    pthread_create(&thread, NULL, work, argv[3]);
    fragtrace_mark("settled");
    keep_before();
    double began = now();
    phase = 1;
    fragtrace_mark("slow");
    phase = 2;
    double took = now() - began;
    keep_after();
    pthread_join(thread, NULL);
    printf("%f %f %ld %ld\n", took, longest, blocks, libraries);
    return 0;
}
