// Starts one thread in each way, and prints each one's id under the name of its creator. None but
// "allocating" calls malloc. Each prints -1 instead if it finds a tracer's frame on its stack.
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <threads.h>

static sem_t done;
static pthread_t thread;
static void *volatile kept;

static void *report(void *label)
{
    void *frames[16];
    Dl_info info;
    long id = gettid();
    for (int i = backtrace(frames, 16); i-- > 0;)
        if (dladdr(frames[i], &info) && strstr(info.dli_fname, "libfragtrace"))
            id = -1;
    print_figure(label, id);
    sem_post(&done);
    return label;
}

static void *name_and_allocate(void *label)
{
    prctl(PR_SET_NAME, "by prctl");
    kept = malloc(12345);
    return report(label);
}

static void *wait_for_ever(void *label)
{
    report(label);
    for (;;)
        pause();
}

static int report_in_c11(void *label)
{
    report(label);
    return -7;
}

#define START(attributes, routine) \
    require(pthread_create(&thread, attributes, routine, (void *)__func__) == 0, "create"); \
    sem_wait(&done)

static NOINLINE void forgotten(void)
{
    START(NULL, report);
}

static NOINLINE void allocating(void)
{
    void *result;
    START(NULL, name_and_allocate);
    require(pthread_join(thread, &result) == 0 && result == __func__, "join");
}

static NOINLINE void detached_at_birth(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    START(&attributes, report);
}

static NOINLINE void detached_later(void)
{
    START(NULL, report);
    pthread_detach(thread);
}

static NOINLINE void cancelled(void)
{
    START(NULL, wait_for_ever);
    pthread_cancel(thread);
    while (pthread_tryjoin_np(thread, NULL) != 0)
        usleep(1000);
}

static NOINLINE void running(void)
{
    START(NULL, wait_for_ever);
    pthread_setname_np(thread, "by its creator");
}

static NOINLINE void in_c11(void)
{
    thrd_t other;
    int result;
    require(thrd_create(&other, report_in_c11, (void *)__func__) == thrd_success, "thrd_create");
    sem_wait(&done);
    require(thrd_join(other, &result) == thrd_success && result == -7, "thrd_join");
}

static int threads_alive(void)
{
    char status[4096] = "";
    int fd = open("/proc/self/status", O_RDONLY);
    require(read(fd, status, sizeof status - 1) > 0, "status");
    close(fd);
    return atoi(strstr(status, "Threads:") + strlen("Threads:"));
}

int main(void)
{
    void *frame;
    backtrace(&frame, 1); // its first call allocates
    sem_init(&done, 0, 0);
    forgotten();
    allocating();
    detached_at_birth();
    detached_later();
    cancelled();
    running();
    in_c11();
    while (threads_alive() > 2)
        usleep(1000);
    checkpoint("idle");
    return 0;
}
