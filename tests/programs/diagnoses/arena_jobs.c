// Five workers each run one large job, one at a time, and keep a line of its log. Each arena keeps
// the room of its job. A large file is read and dropped first, which no arena holds.
// env: GLIBC_TUNABLES=glibc.malloc.mmap_threshold=262144
// expect-problem: true
// expect-cause: arenas
// expect-site: job_row
// expect-setting: MALLOC_ARENA_MAX
#include "scenario.h"
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>

enum { WORKERS = 5, ROWS = 5000 };
static void *volatile sink;
static sem_t done;

static NOINLINE void *job_row(size_t size)
{
    return memset(malloc(size), 1, size);
}
static NOINLINE void log_line(void)
{
    sink = memset(malloc(90), 1, 90);
}

static void *work(void *unused)
{
    void *volatile rows[ROWS];
    for (int i = 0; i < ROWS; i++) {
        rows[i] = job_row(2000 + i * 131 % 4000);
        if (i % 50 == 49)
            log_line();
    }
    for (int i = 0; i < ROWS; i++)
        free(rows[i]);
    sem_post(&done);
    pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    sink = memset(malloc(120 * MIB), 1, 120 * MIB);
    free(sink);
    sem_init(&done, 0, 0);
    for (int i = 0; i < WORKERS; i++) {
        require(pthread_create(&thread, NULL, work, NULL) == 0, "pthread_create");
        sem_wait(&done);
    }
    checkpoint("idle");
    malloc_trim(0);
    checkpoint("trimmed");
    return 0;
}
