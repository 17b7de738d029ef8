/* Locks itself under a limit that is SPARE bytes above its size, then maps half of that and starts
 * a thread that allocates. Prints whether it was allowed to, and how much is locked. Usage:
 * locks_all SIZE SPARE FLAGS. With a SIZE of 0 it only prints its size. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { NOBODY = 65534 };

static char stack[1 << 18];
static void *volatile kept;

static long own_bytes(const char *name)
{
    char text[4096] = "";
    int fd = open("/proc/self/status", O_RDONLY);
    require(read(fd, text, sizeof text - 1) > 0, "read");
    close(fd);
    return (long)status_bytes(text, name);
}

static void *work(void *unused)
{
    for (int i = 0; i < 5000; i++)
        free(kept = malloc(100));
    return unused;
}

int main(int argc, char **argv)
{
    require(argc == 4, "usage");
    long size = atol(argv[1]), spare = atol(argv[2]);
    pthread_attr_t attributes;
    pthread_t thread;
    mallopt(M_ARENA_MAX, 1);
    work(NULL);
    if (size == 0)
        return printf("%ld\n", own_bytes("VmSize:")) < 0;
    require(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){size + spare, size + spare}) == 0,
            "setrlimit");
    if (geteuid() == 0) /* root is exempt */
        require(setuid(NOBODY) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0, "setuid");
    if (mlockall(atoi(argv[3])) != 0)
        return printf("refused %ld\n", own_bytes("VmLck:")) < 0;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    require(pthread_create(&thread, &attributes, work, NULL) == 0, "pthread_create");
    pthread_join(thread, NULL);
    require(mmap(NULL, spare / 2, PROT_READ, ANONYMOUS, -1, 0) != MAP_FAILED, "mmap");
    return printf("locked %ld\n", own_bytes("VmLck:")) < 0;
}
