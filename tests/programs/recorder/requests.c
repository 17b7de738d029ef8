/* Once it has read a line, starts a thread for each of a few requests, which fills 3 MiB and unmaps
 * it, and prints how many got through. Then one more thread does that with 64 MiB. */
#include "scenarios/scenario.h"
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

enum { REQUESTS = 8, PATIENCE_MS = 3000 };

static sem_t filled;
static atomic_int served;

static void *fill(size_t size)
{
    return memset(mmap(NULL, size, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0), 1, size);
}

static void *serve(void *size)
{
    void *buffer = fill((size_t)size);
    sem_post(&filled);
    munmap(buffer, (size_t)size);
    served++;
    return NULL;
}

static void start_request(pthread_t *thread, size_t size)
{
    require(pthread_create(thread, NULL, serve, (void *)size) == 0, "thread");
    sem_wait(&filled);
}

int main(void)
{
    pthread_t threads[REQUESTS + 1];
    sem_init(&filled, 0, 0);
    fill(64 * MIB);
    setlinebuf(stdout);
    puts("ready");
    getchar();
    for (int i = 0; i < REQUESTS; i++)
        start_request(&threads[i], 3 * MIB);
    for (int i = 0; i < PATIENCE_MS && served < REQUESTS - 1; i++)
        usleep(1000);
    int count = served;
    start_request(&threads[REQUESTS], 64 * MIB);
    printf("%d of %d\n", count, REQUESTS);
    for (int i = 0; i <= REQUESTS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
