// Two threads free a burst of images and sleep. jemalloc's decay does not run while nobody calls
// it.
// env: LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF=narenas:2,dirty_decay_ms:5000
// expect-problem: true
// expect-cause: decay
// expect-site: scale_image
// expect-setting: MALLOC_CONF
#include "scenario.h"
#include <pthread.h>

enum { THREADS = 2, IMAGES = 300 };
static pthread_barrier_t barrier;

static NOINLINE void *scale_image(size_t size)
{
    return memset(malloc(size), 1, size);
}

static void *serve(void *unused)
{
    void *volatile images[IMAGES];
    for (int i = 0; i < IMAGES; i++)
        images[i] = scale_image(40000 + i * 7919 % 200000);
    for (int i = 0; i < IMAGES; i++)
        free(images[i]);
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
    return 0;
}
