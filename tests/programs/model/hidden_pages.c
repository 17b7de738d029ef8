/* Memory that one process's resident size hides: 16 MiB given to MADV_FREE, 8 MiB that may be huge
 * pages, and a child that copies 24 MiB of its parent's 48 and fills 16 MiB of its own.
 * After each mark it prints figures from smaps_rollup, labelled with the mark and the field. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <sys/wait.h>

enum { BLOCK_BYTES = 1000, INHERITED_BLOCKS = 48 * 1024 };

static char *volatile blocks[INHERITED_BLOCKS], *volatile sink;

static void mark(const char *label)
{
    static const char *const fields[] = {"Pss:", "Private_Dirty:", "LazyFree:", "AnonHugePages:"};
    static char rollup[4096], name[64];
    checkpoint(label);
    int fd = open("/proc/self/smaps_rollup", O_RDONLY);
    require(read(fd, rollup, sizeof rollup - 1) > 0, "smaps_rollup");
    close(fd);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        snprintf(name, sizeof name, "%s %s", label, fields[i]);
        print_figure(name, status_bytes(rollup, fields[i]));
    }
}

static char *map_filled(size_t size, int advice)
{
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    madvise(start, size, advice);
    return memset(start, 1, size);
}

static void child(void)
{
    for (int i = 0; i < INHERITED_BLOCKS / 2; i++)
        blocks[i][0]++;
    mark("copied");
    for (int i = 0; i < 8 * 1024; i++)
        sink = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
    map_filled(8 * MIB, MADV_NORMAL);
    mark("grown");
    _exit(0);
}

int main(void)
{
    for (int i = 0; i < INHERITED_BLOCKS; i++)
        blocks[i] = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
    if (fork() == 0)
        child();
    wait(NULL);
    map_filled(8 * MIB, MADV_HUGEPAGE);
    require(madvise(map_filled(16 * MIB, MADV_NORMAL), 16 * MIB, MADV_FREE) == 0, "MADV_FREE");
    mark("parent");
    return 0;
}
