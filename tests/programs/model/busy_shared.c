/* Fills shared memory that was not mapped as writable, and marks that while another thread keeps
 * mapping and unmapping. Prints the kernel's count of the shared bytes that it added. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <pthread.h>

enum { SIZE = 16 << 20 };

static void *churn(void *unused)
{
    for (;;)
        munmap(mmap(NULL, 4096, PROT_NONE, ANONYMOUS, -1, 0), 4096);
    return unused;
}

static char *map_memfd(int access)
{
    int fd = memfd_create("code", 0);
    require(fd >= 0 && ftruncate(fd, SIZE) == 0, "memfd");
    return mmap(NULL, SIZE, access, MAP_SHARED | MAP_POPULATE, fd, 0);
}

static unsigned long long shared_bytes(void)
{
    static char status[8192];
    require(read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1) > 0, "status");
    return status_bytes(status, "RssShmem:");
}

int main(void)
{
    pthread_t thread;
    unsigned long long before = shared_bytes();
    require(pthread_create(&thread, NULL, churn, NULL) == 0, "thread");
    char *reserved = map_memfd(PROT_NONE);
    require(mprotect(reserved, SIZE, PROT_READ | PROT_WRITE) == 0, "mprotect");
    memset(reserved, 1, SIZE);
    map_memfd(PROT_READ);
    print_figure("shared", shared_bytes() - before);
    checkpoint("busy");
    return 0;
}
