// A large model is loaded and a table reserved. Then a thread queues results in bursts, until the
// process is killed a moment after one.
// at: end
// expect-problem: true
// expect-cause: killed
// expect-site: queue_result
// expect-mib: 57
// reject: [Nn]othing wrong
#include "scenario.h"
#include <pthread.h>
#include <signal.h>

static void *volatile sink;

static NOINLINE void load_model(void)
{
    sink = memset(malloc(150 * MIB), 1, 150 * MIB);
}
static NOINLINE void reserve_table(void)
{
    sink = malloc(900 * MIB);
}
static NOINLINE void queue_result(void)
{
    sink = memset(malloc(3000), 1, 3000);
}

static void *produce(void *unused)
{
    for (int burst = 0; burst < 10; burst++) {
        for (int i = 0; i < 2000; i++)
            queue_result();
        usleep(90000);
    }
    kill(getpid(), SIGKILL);
    return unused;
}

int main(void)
{
    pthread_t thread;
    load_model();
    reserve_table();
    usleep(400000);
    require(pthread_create(&thread, NULL, produce, NULL) == 0, "pthread_create");
    return pthread_join(thread, NULL);
}
