/* Each of several threads, with stacks of odd sizes, fills 256 KiB of its stack and loses blocks
 * whose addresses stay only in the part that is no longer in use. Half of them then end. */
#include <pthread.h>

#include "scenarios/scenario.h"

enum { THREADS = 4, LOST = 100, FILLED = 256 << 10 };
static pthread_barrier_t turn;

NOINLINE static void lose_blocks(void)
{
    void *volatile deep[FILLED / sizeof(void *)];
    for (size_t i = 0; i < FILLED / sizeof(void *); i++)
        deep[i] = i < LOST ? memset(malloc(3000), 0, 3000) : NULL;
    (void)deep;
}

static void *serve(void *ends)
{
    lose_blocks();
    pthread_barrier_wait(&turn);
    if (ends == NULL)
        pause();
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_barrier_init(&turn, NULL, THREADS + 1);
    for (size_t i = 0; i < THREADS; i++) {
        pthread_attr_setstacksize(&attributes, 500000 * (i + 1));
        require(pthread_create(&threads[i], &attributes, serve, (void *)(i % 2)) == 0,
                "pthread_create");
    }
    pthread_barrier_wait(&turn);
    for (size_t i = 1; i < THREADS; i += 2)
        pthread_join(threads[i], NULL);
    checkpoint("idle");
    while (read(STDIN_FILENO, &(char){0}, 1) > 0)
        continue;
    return 0;
}
