// 48 connections each answer a query with cells of many sizes, and then wait. tcmalloc keeps about
// a megabyte of them in each thread's cache.
// env: LD_PRELOAD=libtcmalloc_minimal.so.4
// expect-problem: true
// expect-cause: thread_caches
// expect-site: result_cell
#include "scenario.h"
#include <pthread.h>
#include <semaphore.h>

enum { THREADS = 48, CELLS = 600 };
static sem_t done;

static NOINLINE void *result_cell(size_t size)
{
    return memset(malloc(size), 1, size);
}

static void *serve(void *unused)
{
    void *volatile cells[CELLS];
    for (int query = 0; query < 3; query++) {
        for (int i = 0; i < CELLS; i++)
            cells[i] = result_cell(100 + i % 50 * 150);
        for (int i = 0; i < CELLS; i++)
            free(cells[i]);
    }
    sem_post(&done);
    pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    sem_init(&done, 0, 0);
    for (int i = 0; i < THREADS; i++) {
        require(pthread_create(&thread, NULL, serve, NULL) == 0, "pthread_create");
        sem_wait(&done);
    }
    checkpoint("idle");
    return 0;
}
