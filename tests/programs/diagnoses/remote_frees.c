// One thread allocates 200,000 rows and sleeps, and another frees them. Under mimalloc 2.0 they
// wait for their owner: purge settings, and mi_collect in the thread that freed them, return
// nothing. mi_collect in the owner leaves 3 MiB of 202.
// env: LD_PRELOAD=libmimalloc.so.2
// expect-problem: true
// expect-cause: remote_frees
// expect-site: read_row
#define _GNU_SOURCE
#include "scenario.h"
#include <dlfcn.h>
#include <pthread.h>

enum { ROWS = 200000, BYTES = 1000 };
static void *rows[ROWS];
static pthread_barrier_t barrier;
static void (*collect)(int);

static NOINLINE void *read_row(void)
{
    return memset(malloc(BYTES), 1, BYTES);
}

static void *produce(void *unused)
{
    for (int i = 0; i < ROWS; i++)
        rows[i] = read_row();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    collect(1);
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

int main(void)
{
    pthread_t producer;
    collect = dlsym(RTLD_DEFAULT, "mi_collect");
    require(collect != NULL, "preload mimalloc");
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&producer, NULL, produce, NULL);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < ROWS; i++)
        free(rows[i]);
    usleep(300000);
    checkpoint("idle");
    collect(1);
    checkpoint("collected by the thread that freed");
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    checkpoint("collected by the owner");
    return 0;
}
