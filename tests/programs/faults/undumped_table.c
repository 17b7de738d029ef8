/* 2,000 blocks are reachable only from a table that cores leave out. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"

void **table;

int main(void)
{
    size_t size = 20 * MIB;
    table = mmap(NULL, size, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    memset(table, 1, size);
    require(madvise(table, size, MADV_DONTDUMP) == 0, "madvise");
    for (int i = 0; i < 2000; i++)
        table[i] = memset(malloc(1000), 1, 1000);
    checkpoint("idle");
    while (read(STDIN_FILENO, &(char){0}, 1) > 0)
        continue;
    return 0;
}
