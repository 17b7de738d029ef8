/* Meets a limit on locked memory or on threads. Usage: refusals CALL
 * Exits with 0 if the call was refused. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <pthread.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { NOBODY = 65534 };

static void *volatile sink;

static void *idle(void *unused)
{
    return unused;
}

static void set_limit(int resource, rlim_t limit)
{
    require(setrlimit(resource, &(struct rlimit){limit, limit}) == 0, "setrlimit");
    if (geteuid() == 0) /* root is exempt */
        require(setuid(NOBODY) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0, "setuid");
}

static NOINLINE bool is_refused(const char *call)
{
    int writable = PROT_READ | PROT_WRITE;
    pthread_t thread;
    if (strcmp(call, "thread") == 0)
        return pthread_create(&thread, NULL, idle, NULL) != 0;
    if (strcmp(call, "mlock") == 0)
        return mlock(mmap(NULL, 4 * MIB, writable, ANONYMOUS, -1, 0), 4 * MIB) != 0;
    if (strcmp(call, "mlockall") == 0)
        return mlockall(MCL_CURRENT) != 0;
    if (strcmp(call, "mmap") == 0)
        return mmap(NULL, 4 * MIB, writable, ANONYMOUS | MAP_LOCKED, -1, 0) == MAP_FAILED;
    require(mlockall(MCL_FUTURE) == 0, "mlockall");
    if (strcmp(call, "malloc") == 0)
        return (sink = malloc(4 * MIB)) == NULL;
    if (strcmp(call, "brk") == 0)
        return sbrk(4 * MIB) == (void *)-1;
    if (strcmp(call, "mremap") == 0)
        return mremap(mmap(NULL, 1, writable, ANONYMOUS, -1, 0), 1, 4 * MIB, MREMAP_MAYMOVE) ==
               MAP_FAILED;
    return pthread_create(&thread, NULL, idle, NULL) != 0;
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage");
    if (strcmp(argv[1], "thread") == 0)
        set_limit(RLIMIT_NPROC, 0);
    else
        set_limit(RLIMIT_MEMLOCK, MIB);
    return !is_refused(argv[1]);
}
