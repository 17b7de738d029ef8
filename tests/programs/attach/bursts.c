/* A service whose bursts leave free pages between survivors. It prints "ready", answers each line
 * of input, after a large burst for each `b` in it and a malloc_trim for each `t`, and exits with 0
 * only if every block still has its contents.
 *
 *   bursts idle               waits for input
 *   bursts single|threads|signals|forks   also keeps making small bursts, in that company
 *   bursts trimming           is idle, but calls malloc_trim each second
 *
 * The answer is the number of small bursts so far.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { LARGE_BURST = 16000, SMALL_BURST = 400, KEPT_ONE_IN = 50, THREADS = 4, BLOCK_BYTES = 2000 };

struct survivors {
    unsigned char *blocks[LARGE_BURST / KEPT_ONE_IN];
};

static atomic_bool ending;
static atomic_long small_bursts;

static size_t size_of(int index)
{
    return BLOCK_BYTES + (size_t)index * 7919 % BLOCK_BYTES;
}

static void check_and_free(unsigned char *block, int index)
{
    for (size_t at = 0; block != NULL && at < size_of(index); at += 64)
        assert(block[at] == (index % 251) + 1);
    free(block);
}

static void burst(struct survivors *survivors, int count)
{
    unsigned char **blocks = malloc(count * sizeof *blocks);
    for (int i = 0; i < count; i++)
        blocks[i] = memset(malloc(size_of(i)), i % 251 + 1, size_of(i));
    for (int i = 0; i < count; i++) {
        bool kept = i % KEPT_ONE_IN == KEPT_ONE_IN - 1;
        check_and_free(kept ? survivors->blocks[i / KEPT_ONE_IN] : blocks[i], i);
        if (kept)
            survivors->blocks[i / KEPT_ONE_IN] = blocks[i];
    }
    free(blocks);
}

static void small_burst(struct survivors *survivors, bool forks)
{
    int status;
    burst(survivors, SMALL_BURST);
    small_bursts++;
    if (forks && fork() == 0) {
        burst(survivors, SMALL_BURST);
        _exit(0);
    }
    assert(!forks || (wait(&status) > 0 && status == 0));
}

static void *keep_bursting(void *unused)
{
    struct survivors survivors = {0};
    while (!ending)
        small_burst(&survivors, false);
    return unused;
}

static void *keep_trimming(void *unused)
{
    for (;; sleep(1))
        malloc_trim(0);
    return unused;
}

static void on_tick(int number)
{
    (void)number;
    nanosleep(&(struct timespec){0, 200000}, NULL);
}

int main(int argc, char **argv)
{
    static struct survivors large, small;
    const char *mode = argv[argc - 1];
    bool forks = strcmp(mode, "forks") == 0, trims = strcmp(mode, "trimming") == 0;
    bool busy = strcmp(mode, "idle") != 0 && !trims;
    int count = strcmp(mode, "threads") == 0 ? THREADS : forks;
    pthread_t threads[THREADS], trimmer;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, keep_bursting, NULL);
    if (trims)
        pthread_create(&trimmer, NULL, keep_trimming, NULL);
    if (strcmp(mode, "signals") == 0) {
        sigaction(SIGALRM,
                  &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_NODEFER | SA_RESTART},
                  NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    }
    puts("ready");
    for (char byte;;) {
        while (busy && poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0)
            small_burst(&small, forks);
        if (read(STDIN_FILENO, &byte, 1) != 1)
            break;
        if (byte == 'b')
            burst(&large, LARGE_BURST);
        else if (byte == 't')
            malloc_trim(0);
        else if (byte == '\n')
            printf("%ld\n", (long)small_bursts);
    }
    ending = true;
    while (count > 0)
        pthread_join(threads[--count], NULL);
    burst(&large, LARGE_BURST);
    return 0;
}
