// Three readers fill a queue and wait for more input, and two workers free what they read. With
// "fix" the readers call mi_collect afterwards.
// env: LD_PRELOAD=libmimalloc.so.2
// expect-problem: true
// expect-cause: remote_frees
// expect-site: read_event
#define _GNU_SOURCE
#include "scenario.h"
#include <dlfcn.h>
#include <pthread.h>

enum { READERS = 3, WORKERS = 2, EVENTS = 24000 };
static void *queue[EVENTS];
static pthread_barrier_t barrier;
static void (*collect)(int);

static NOINLINE void *read_event(size_t size)
{
    return memset(malloc(size), 1, size);
}

static void *take_part(void *number)
{
    size_t me = (size_t)number;
    for (size_t i = me; me < READERS && i < EVENTS; i += READERS)
        queue[i] = read_event(300 + i * 97 % 6000);
    pthread_barrier_wait(&barrier);
    for (size_t i = me - READERS; me >= READERS && i < EVENTS; i += WORKERS)
        free(queue[i]);
    pthread_barrier_wait(&barrier);
    if (collect != NULL)
        collect(1);
    pthread_barrier_wait(&barrier);
    pause();
    return NULL;
}

int main(int argc, char **argv __attribute__((unused)))
{
    pthread_t thread;
    if (argc > 1)
        collect = dlsym(RTLD_DEFAULT, "mi_collect");
    pthread_barrier_init(&barrier, NULL, READERS + WORKERS + 1);
    for (size_t i = 0; i < READERS + WORKERS; i++)
        require(pthread_create(&thread, NULL, take_part, (void *)i) == 0, "pthread_create");
    for (int i = 0; i < 3; i++)
        pthread_barrier_wait(&barrier);
    checkpoint("idle");
    return 0;
}
