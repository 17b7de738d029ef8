/* Allocates, fills and frees 64 MiB, ten times. */
#include "scenarios/scenario.h"

static NOINLINE void fill_buffer(void)
{
    char *volatile buffer = malloc(64 * MIB);
    memset(buffer, 1, 64 * MIB);
    free(buffer);
}

int main(void)
{
    for (volatile int i = 0; i < 10; i++)
        fill_buffer();
    return 0;
}
