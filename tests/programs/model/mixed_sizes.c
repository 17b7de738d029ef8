/* Like scenarios/survivors.c, with random sizes, two kinds of survivor and any number of threads.
 * Usage: mixed_sizes THREADS LARGEST_BUFFER BUFFERS_PER_SESSION */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <malloc.h>
#include <pthread.h>

enum { MAX_THREADS = 8, MAX_BUFFERS = 1 << 17 };

static int thread_count, largest_buffer, buffers_per_session;
static void *volatile buffers[MAX_THREADS][MAX_BUFFERS], *volatile kept;

static NOINLINE void *request_buffer(size_t size)
{
    return memset(malloc(size), 1, size);
}

static NOINLINE void *open_session(size_t size)
{
    return memset(malloc(size), 1, size);
}

static NOINLINE void *rare_note(void)
{
    return memset(malloc(24), 1, 24);
}

static void *serve(void *argument)
{
    size_t index = (size_t)argument, count = 0;
    unsigned seed = index;
    for (size_t total = 0; total < 80 * MIB / thread_count && count < MAX_BUFFERS;) {
        size_t size = 200 + rand_r(&seed) % largest_buffer;
        buffers[index][count++] = request_buffer(size);
        total += size;
        if (rand_r(&seed) % buffers_per_session == 0)
            kept = open_session(16 + rand_r(&seed) % 100);
        if (rand_r(&seed) % (10 * buffers_per_session) == 0)
            kept = rare_note();
    }
    while (count > 0)
        free(buffers[index][--count]);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[MAX_THREADS] = {0};
    require(argc == 4, "usage");
    thread_count = atoi(argv[1]);
    largest_buffer = atoi(argv[2]);
    buffers_per_session = atoi(argv[3]);
    for (size_t i = 1; i < (size_t)thread_count; i++)
        pthread_create(&threads[i], NULL, serve, (void *)i);
    serve(NULL);
    for (int i = 1; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    checkpoint("idle");
    malloc_trim(0);
    checkpoint("trimmed");
    return 0;
}
