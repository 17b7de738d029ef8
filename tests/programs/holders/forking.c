/* The parent loses 3 blocks and forks. The child loses 5, and keeps one in an inherited block. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

void **table;

static __attribute__((noinline, noclone)) void lose(int count)
{
    while (count-- > 0)
        __asm__ volatile("" : : "r"(calloc(1, 100)) : "memory");
}

int main(void)
{
    table = calloc(4, sizeof *table);
    lose(3);
    if (fork() == 0) {
        table[0] = calloc(1, 999);
        lose(5);
    }
    wait(NULL);
}
