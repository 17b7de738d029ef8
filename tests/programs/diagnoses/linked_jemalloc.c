// Four threads free 50 MB each and sleep, with jemalloc linked into the executable. It purges only
// while it is being called, so 167 MiB stays; with no decay, 4 MiB.
// cflags: -l:libjemalloc_pic.a -lstdc++ -lm
// expect-problem: true
// expect-site: message_buffer
// expect-setting: MALLOC_CONF
#include "scenario.h"
#include <pthread.h>

enum { THREADS = 4, MESSAGES = 200, BYTES = 250000 };
static pthread_barrier_t barrier;

static NOINLINE void *message_buffer(void)
{
    return memset(malloc(BYTES), 1, BYTES);
}

static void *serve_burst(void *unused)
{
    void *volatile messages[MESSAGES];
    for (int i = 0; i < MESSAGES; i++)
        messages[i] = message_buffer();
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < MESSAGES; i++)
        free(messages[i]);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, serve_burst, NULL);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    sleep(argc > 1 ? atoi(argv[1]) : 1);
    checkpoint("idle");
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
