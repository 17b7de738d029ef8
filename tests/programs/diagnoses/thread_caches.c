// 400 threads each free seven blocks of 64 small sizes and then sleep. The blocks stay in per-
// thread caches: 98 MiB before and after malloc_trim, and 10 MiB with glibc.malloc.tcache_count=0.
// Under tcmalloc it is 26 MiB, which neither ReleaseFreeMemory nor aggressive decommit returns.
// expect-problem: true
// expect-cause: thread_caches
// expect-site: header_field
// expect-setting: GLIBC_TUNABLES
#define _GNU_SOURCE
#include "scenario.h"
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

enum { THREADS = 400, SIZES = 64, EACH = 7 };
static pthread_barrier_t barrier;

static NOINLINE void *header_field(size_t size)
{
    return memset(malloc(size), 1, size);
}

static void *serve(void *unused)
{
    void *volatile fields[SIZES * EACH];
    for (int i = 0; i < SIZES * EACH; i++)
        fields[i] = header_field(24 + i % SIZES * 16);
    for (int i = 0; i < SIZES * EACH; i++)
        free(fields[i]);
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    void (*release)(void) = dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory");
    pthread_barrier_init(&barrier, NULL, 2);
    for (int i = 0; i < THREADS; i++) {
        require(pthread_create(&thread, NULL, serve, NULL) == 0, "pthread_create");
        pthread_barrier_wait(&barrier);
    }
    checkpoint("idle");
    if (release)
        release();
    else
        malloc_trim(0);
    checkpoint("trimmed");
    return 0;
}
