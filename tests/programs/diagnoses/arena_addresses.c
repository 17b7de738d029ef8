// In 32 bits, threads take turns to load 860 MiB of tiles, touching little of it. One in ten stays
// and keeps every heap of its arena, so the fifth thread finds no addresses left.
// cflags: -m32
// env: MALLOC_ARENA_MAX=16
// at: end
// expect-problem: true
// expect-cause: arenas
// expect-setting: MALLOC_ARENA_MAX
#include "scenario.h"
#include <pthread.h>
#include <semaphore.h>

enum { THREADS = 6, TILES = 9000, BYTES = 100000 };
static void *volatile tiles[TILES];
static sem_t done;

static NOINLINE void *load_tile(void)
{
    return malloc(BYTES);
}

static void *render(void *unused)
{
    for (int i = 0; i < TILES; i++) {
        if ((tiles[i] = load_tile()) == NULL)
            _exit(1);
    }
    for (int i = 0; i < TILES; i++)
        if (i % 10 != 0)
            free(tiles[i]);
    sem_post(&done);
    pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    sem_init(&done, 0, 0);
    for (int i = 0; i < THREADS; i++) {
        require(pthread_create(&thread, NULL, render, NULL) == 0, "pthread_create");
        sem_wait(&done);
    }
    return 0;
}
