/* A thread first gets busy during a mark, so the shim maps its cache of stacks while the recorder
 * is still reading the many low mappings. The program itself maps nothing meanwhile. */
#define _GNU_SOURCE
#include <pthread.h>

#include "scenarios/scenario.h"

enum { LOW_ADDRESS = 1 << 30, LOW_PAGES = 30000, BLOCKS = 5000 };

static pthread_barrier_t together;
static void *volatile block;

static void *get_busy(void *unused)
{
    free(block = malloc(1));
    pthread_barrier_wait(&together);
    pthread_barrier_wait(&together);
    usleep(5000);
    for (int i = 0; i < BLOCKS; i++)
        free(block = malloc(1));
    pthread_barrier_wait(&together);
    return unused;
}

int main(void)
{
    pthread_t thread;
    size_t page = (size_t)getpagesize();
    char *low = mmap((void *)LOW_ADDRESS, LOW_PAGES * page, PROT_NONE, ANONYMOUS, -1, 0);
    require(low != MAP_FAILED, "mmap");
    for (size_t i = 0; i < LOW_PAGES; i += 2)
        require(mprotect(low + i * page, page, PROT_READ) == 0, "mprotect");
    pthread_barrier_init(&together, NULL, 2);
    require(pthread_create(&thread, NULL, get_busy, NULL) == 0, "pthread_create");
    pthread_barrier_wait(&together);
    checkpoint("before");
    pthread_barrier_wait(&together);
    checkpoint("during");
    pthread_barrier_wait(&together);
    checkpoint("after");
    return pthread_join(thread, NULL);
}
