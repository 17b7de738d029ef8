/* Makes mappings whose length the call does not give, and prints VmSize around each.
 * Usage: mappings system-v|huge|huge-file. Exits with 77 where the kernel has no huge pages. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <sys/shm.h>

static NOINLINE void *map_it(const char *kind)
{
    int writable = PROT_READ | PROT_WRITE;
    if (strcmp(kind, "huge") == 0)
        return mmap(NULL, 3 * MIB, writable, ANONYMOUS | MAP_HUGETLB | MAP_NORESERVE, -1, 0);
    if (strcmp(kind, "huge-file") == 0)
        return mmap(NULL, 3 * MIB, writable, MAP_SHARED | MAP_NORESERVE,
                    memfd_create("huge", MFD_HUGETLB), 0);
    int id = shmget(IPC_PRIVATE, 3 * MIB + 1, 0600);
    void *address = shmat(id, NULL, 0);
    require(address != MAP_FAILED && shmctl(id, IPC_RMID, NULL) == 0, "shmat");
    return address;
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage");
    checkpoint("before");
    void *address = map_it(argv[1]);
    if (address == MAP_FAILED)
        return 77;
    checkpoint("mapped");
    require((strcmp(argv[1], "system-v") == 0 ? shmdt(address) : munmap(address, 4 * MIB)) == 0,
            "unmap");
    return 0;
}
