// The main thread leaves by pthread_exit, and a worker runs on for 2 s. Try inspect, attach and
// `check --max-lost 0` on it.
// expect-exit: 0
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *work(void *unused)
{
    sleep(2);
    puts("ok");
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_exit(NULL);
}
