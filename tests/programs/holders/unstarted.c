/* Sets marks while new threads, each the only owner of a block, may not have begun to run. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "fragtrace.h"

static void *serve(void *request)
{
    free(request);
    return NULL;
}

/* On one CPU, a thread of this class waits for as long as another has work. */
static void *create_threads(void *unused)
{
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    for (pthread_t thread;;) {
        if (pthread_create(&thread, NULL, serve, malloc(40)) != 0)
            return unused;
        pthread_detach(thread);
    }
}

int main(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_t thread;
    pthread_create(&thread, NULL, create_threads, NULL);
    for (int i = 0; i < 5; i++)
        fragtrace_mark("busy");
}
