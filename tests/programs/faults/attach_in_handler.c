// A timer's handler, installed with SA_NODEFER (what signal() gives under -std=c99), often
// interrupts malloc while it holds the arena's lock. Attach in the first second. expect-exit: 0
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static void on_tick(int number)
{
    (void)number;
    nanosleep(&(struct timespec){0, 1000000}, NULL);
}
static void *nothing(void *unused)
{
    return unused;
}

int main(int argc, char **argv)
{
    static void *slots[1024];
    pthread_t thread;
    (void)argv;
    pthread_create(&thread, NULL, nothing, NULL);
    pthread_join(thread, NULL);
    sigaction(SIGALRM,
              &(struct sigaction){.sa_handler = on_tick, .sa_flags = argc > 1 ? 0 : SA_NODEFER},
              NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
    unsigned random = 1;
    for (time_t end = time(NULL) + 2; time(NULL) < end;)
        for (int i = 0; i < 10000; i++) {
            random = random * 1103515245 + 12345;
            free(slots[random >> 22]);
            slots[random >> 22] = malloc(2000 + (random >> 8) % 3000);
        }
    puts("ok");
    return 0;
}
