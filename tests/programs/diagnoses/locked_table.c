// A worker locks a table sized for the worst case and fills a tenth of it. Beside it lies a locked
// cache that is full. With "fix" the table is locked with MLOCK_ONFAULT. Needs root, or ulimit -l
// over 150 MiB.
// expect-problem: true
// expect-cause: locked
// expect-site: create_table
// expect-mib: 90
#define _GNU_SOURCE
#include "scenario.h"
#include <pthread.h>

static NOINLINE void create_cache(void)
{
    char *cache = mmap(NULL, 40 * MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    require(mlock(memset(cache, 7, 40 * MIB), 40 * MIB) == 0, "mlock");
}

static NOINLINE void *create_table(void *fix)
{
    char *table = mmap(NULL, 100 * MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    require((fix ? mlock2(table, 100 * MIB, MLOCK_ONFAULT) : mlock(table, 100 * MIB)) == 0,
            "mlock");
    for (size_t at = 0; at < 100 * MIB; at += 20 * MIB) {
        memset(table + at, 1, 2 * MIB);
        usleep(30000);
    }
    return table;
}

int main(int argc, char **argv)
{
    pthread_t worker;
    create_cache();
    require(pthread_create(&worker, NULL, create_table, argc > 1 ? argv : NULL) == 0, "thread");
    pthread_join(worker, NULL);
    checkpoint("idle");
    return 0;
}
