// Four threads each free a long list of small nodes. They wait in fast bins, which no trim
// threshold affects; malloc_trim merges them into the arenas' tops, and returns nothing.
// expect-problem: true
// expect-cause: arena_tops
// expect-site: new_node
// expect-setting: GLIBC_TUNABLES
#include "scenario.h"
#include <malloc.h>
#include <pthread.h>

enum { THREADS = 4, NODES = 90000 };
static pthread_barrier_t barrier;

static NOINLINE void *new_node(void)
{
    return memset(malloc(96), 1, 96);
}

static void *serve(void *unused)
{
    void *volatile nodes[NODES];
    for (int i = 0; i < NODES; i++)
        nodes[i] = new_node();
    for (int i = 0; i < NODES; i++)
        free(nodes[i]);
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&thread, NULL, serve, NULL) == 0, "pthread_create");
    pthread_barrier_wait(&barrier);
    checkpoint("idle");
    malloc_trim(0);
    checkpoint("trimmed");
    return 0;
}
