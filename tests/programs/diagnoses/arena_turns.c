// Eight threads take turns to replace most of one shared cache of 29 MiB. Each thread's arena keeps
// the room that the cache once had in it: 164 MiB. One arena gives 30 MiB and no peak; a trim
// afterwards gives 45.
// expect-problem: true
// expect-cause: arenas
// expect-site: cache_block
// expect-setting: MALLOC_ARENA_MAX
#include "scenario.h"
#include <malloc.h>
#include <pthread.h>

enum { THREADS = 8, ENTRIES = 20000, BYTES = 1500 };
static void *cache[ENTRIES];
static pthread_barrier_t barrier;

static NOINLINE void *cache_block(void)
{
    return memset(malloc(BYTES), 1, BYTES);
}

static void *serve(void *unused)
{
    for (int i = 0; i < ENTRIES; i++)
        if (!cache[i] || rand() % 4) {
            free(cache[i]);
            cache[i] = cache_block();
        }
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    for (int i = 0; i < THREADS; i++) {
        require(pthread_create(&thread, NULL, serve, NULL) == 0, "pthread_create");
        pthread_barrier_wait(&barrier);
    }
    checkpoint("idle");
    malloc_trim(0);
    checkpoint("trimmed");
    return 0;
}
