// Locks all future memory and starts 24 threads that only sleep, so each whole stack is resident
// and unused. With "fix" it adds MCL_ONFAULT and holds 1 MiB. Needs root, or ulimit -l over 200
// MiB.
// expect-problem: true
// expect-cause: locked
// expect-site: start_worker
// expect-mib: 192
#define _GNU_SOURCE
#include "scenario.h"
#include <pthread.h>

static void *wait_for_work(void *unused)
{
    pause();
    return unused;
}

static NOINLINE void start_worker(void)
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, wait_for_work, NULL) == 0, "pthread_create");
}

int main(int argc, char **argv __attribute__((unused)))
{
    require(mlockall(MCL_CURRENT | MCL_FUTURE | (argc > 1 ? MCL_ONFAULT : 0)) == 0, "mlockall");
    for (int i = 0; i < 24; i++)
        start_worker();
    usleep(100000);
    checkpoint("idle");
    return 0;
}
