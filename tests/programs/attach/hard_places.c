/* Its only thread that can be borrowed waits for input at a place where a call may do harm, or only
 * seems to. It prints "ready", answers lines, and exits with 0 if nothing has disturbed it.
 *
 *   handler     in a handler that has interrupted libc, with no signal blocked, below a large frame
 *   unblocked   in a handler that ran as its signal was unblocked, and so holds no lock
 *   suspended   likewise, in one that interrupted a wait
 *   old-frame   outside any handler, below a buffer in which a frame of the first kind still lies
 *   dlerror     between a dlopen that failed and the call of dlerror
 *   iterating   while another thread has the loader's list locked, and waits for this one
 *   full        with no descriptor free
 *   pipeline    while another thread makes large writes to a pipe, which a third drains
 *   endless     while another thread makes large reads of random bytes and of zeros
 */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

static sem_t entered, released;
static int ends[2];

static void answer(void)
{
    char byte;
    assert(write(STDOUT_FILENO, "ready\n", 6) == 6);
    while (read(STDIN_FILENO, &byte, 1) == 1)
        assert(byte != '\n' || write(STDOUT_FILENO, "\n", 1) == 1);
}

static __attribute__((noinline)) void answer_below_buffer(int unused)
{
    char buffer[100000];
    __asm__ volatile("" : : "r"(buffer), "r"(unused) : "memory");
    answer();
    __asm__ volatile("" : : "r"(buffer) : "memory");
}

static void do_nothing(int unused)
{
    (void)unused;
}

static void interrupt_libc(void (*handler)(int))
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_NODEFER}, NULL);
    raise(SIGUSR1);
}

static void interrupt_harmlessly(int in_wait)
{
    sigset_t none, one;
    sigemptyset(&none);
    sigemptyset(&one);
    sigaddset(&one, SIGUSR1);
    sigprocmask(SIG_BLOCK, &one, NULL);
    interrupt_libc(answer_below_buffer);
    if (in_wait)
        pselect(0, NULL, NULL, NULL, NULL, &none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static int stay(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)module, (void)size, (void)unused;
    sem_post(&entered);
    return sem_wait(&released) == 0;
}

static void *iterate(void *unused)
{
    dl_iterate_phdr(stay, NULL);
    return unused;
}

static void *fill(void *unused)
{
    static char bytes[8 << 20];
    for (;;)
        assert(write(ends[1], bytes, sizeof bytes) == sizeof bytes);
    return unused;
}

static void *drain(void *unused)
{
    static char bytes[8192];
    while (read(ends[0], bytes, sizeof bytes) > 0)
        usleep(20);
    return unused;
}

static void *read_endlessly(void *unused)
{
    static char bytes[8 << 20];
    for (int zeros = open("/dev/zero", O_RDONLY);;) {
        assert(getrandom(bytes, sizeof bytes / 8, 0) == sizeof bytes / 8);
        assert(read(zeros, bytes, sizeof bytes) == sizeof bytes);
    }
    return unused;
}

int main(int argc, char **argv)
{
    const char *mode = argv[argc - 1];
    pthread_t thread;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (strcmp(mode, "handler") == 0) {
        interrupt_libc(answer_below_buffer);
    } else if (strcmp(mode, "unblocked") == 0 || strcmp(mode, "suspended") == 0) {
        interrupt_harmlessly(strcmp(mode, "suspended") == 0);
    } else if (strcmp(mode, "old-frame") == 0) {
        interrupt_libc(do_nothing);
        answer_below_buffer(0);
    } else if (strcmp(mode, "dlerror") == 0) {
        assert(dlopen("libmissing.so", RTLD_NOW) == NULL);
        answer();
        const char *message = dlerror();
        assert(message != NULL && strstr(message, "libmissing.so") != NULL && dlerror() == NULL);
    } else if (strcmp(mode, "iterating") == 0) {
        pthread_create(&thread, NULL, iterate, NULL);
        sem_wait(&entered);
        answer();
        sem_post(&released);
        pthread_join(thread, NULL);
    } else if (strcmp(mode, "full") == 0) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){4, 4});
        answer();
    } else if (strcmp(mode, "endless") == 0) {
        pthread_create(&thread, NULL, read_endlessly, NULL);
        answer();
    } else {
        assert(pipe(ends) == 0);
        pthread_create(&thread, NULL, fill, NULL);
        pthread_create(&thread, NULL, drain, NULL);
        answer();
    }
    return 0;
}
