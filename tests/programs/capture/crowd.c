/* Many threads or processes, each of which leaks 100 bytes.
 * Usage: crowd live-threads|short-threads|processes|programs COUNT */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>

static _Thread_local void *volatile sink;

static NOINLINE void *leak_once(void *barrier)
{
    sink = malloc(100);
    if (barrier) {
        pthread_barrier_wait(barrier);
        pthread_barrier_wait(barrier);
    }
    return NULL;
}

static void live_threads(int count)
{
    pthread_barrier_t barrier;
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_barrier_init(&barrier, NULL, count + 1);
    for (int i = 0; i < count; i++)
        require(pthread_create(&threads[i], NULL, leak_once, &barrier) == 0, "pthread_create");
    pthread_barrier_wait(&barrier);
    checkpoint("all");
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

static void short_threads(int count)
{
    for (int i = 0; i < count; i++) {
        pthread_t thread;
        require(pthread_create(&thread, NULL, leak_once, NULL) == 0, "pthread_create");
        pthread_join(thread, NULL);
        if (i == 0 || i == count - 1)
            checkpoint(i == 0 ? "first" : "last");
    }
}

static void processes(int count, int execute)
{
    for (int i = 0; i < count; i++) {
        pid_t child;
        if (execute) {
            posix_spawn(&child, "/proc/self/exe", NULL, NULL, (char *[]){"crowd", NULL}, environ);
        } else if ((child = fork()) == 0) {
            leak_once(NULL);
            _exit(0);
        }
        require(waitpid(child, NULL, 0) == child, "waitpid");
    }
}

int main(int argc, char **argv)
{
    int count = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    if (count == 0)
        leak_once(NULL);
    else if (strcmp(argv[1], "live-threads") == 0)
        live_threads(count);
    else if (strcmp(argv[1], "short-threads") == 0)
        short_threads(count);
    else
        processes(count, strcmp(argv[1], "programs") == 0);
    return 0;
}
