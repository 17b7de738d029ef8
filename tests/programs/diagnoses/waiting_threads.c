// Each round starts watchers that wait for ever, each with 200 KiB of its stack touched.
// expect-problem: true
// expect-cause: leak
// expect-site: start_watcher
#include "scenario.h"
#include <pthread.h>
#include <semaphore.h>

static sem_t ready;

static void *watch(void *unused)
{
    volatile char buffer[200 << 10];
    for (size_t i = 0; i < sizeof buffer; i += 1024)
        buffer[i] = 1;
    sem_post(&ready);
    pause();
    return unused;
}

static NOINLINE void start_watcher(void)
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, watch, NULL) == 0, "pthread_create");
    sem_wait(&ready);
}

int main(void)
{
    sem_init(&ready, 0, 0);
    for (int round = 0; round < 6; round++) {
        for (int i = 0; i < 30; i++)
            start_watcher();
        checkpoint("round");
    }
    checkpoint("idle");
    return 0;
}
