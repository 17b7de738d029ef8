/* Forks while other threads replace the blocks in a table. Each child frees all that it finds
 * there. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

enum { THREADS = 2, SLOTS = 64, CHILDREN = 30 };

static void *_Atomic slots[SLOTS];
static atomic_int started, stop;

static void *replace_blocks(void *unused)
{
    started++;
    for (unsigned i = 0; !stop; i++) {
        free(atomic_exchange(&slots[i % SLOTS], malloc(16 + i % 997)));
        if (i % 256 == 0)
            usleep(1);
    }
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, replace_blocks, NULL) == 0, "pthread_create");
    while (started < THREADS)
        usleep(100);
    for (int i = 0; i < CHILDREN; i++) {
        if (fork() == 0) {
            for (int slot = 0; slot < SLOTS; slot++)
                free(slots[slot]);
            _exit(0);
        }
        require(wait(NULL) > 0, "wait");
    }
    stop = 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
