/* A thread allocates while it holds the lock on the list of streams, which fork takes after all of
 * its handlers have run. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>

static void *volatile block;
static sem_t flushing, forking;

static void announce_fork(void)
{
    sem_post(&forking);
}

static ssize_t write_slowly(void *cookie, const char *bytes, size_t size)
{
    (void)cookie, (void)bytes;
    sem_post(&flushing);
    sem_wait(&forking);
    usleep(200 * 1000);
    block = malloc(100);
    return (ssize_t)size;
}

static void *flush_all(void *unused)
{
    fflush(NULL);
    return unused;
}

int main(void)
{
    pthread_t thread;
    sem_init(&flushing, 0, 0);
    sem_init(&forking, 0, 0);
    pthread_atfork(announce_fork, NULL, NULL);
    fputc('x', fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_slowly}));
    require(pthread_create(&thread, NULL, flush_all, NULL) == 0, "pthread_create");
    sem_wait(&flushing);
    if (fork() == 0) {
        free(block);
        _exit(0);
    }
    return wait(NULL) < 0 || pthread_join(thread, NULL) != 0;
}
