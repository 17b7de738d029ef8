/* For a jemalloc that is linked in. It frees all that it allocates: with an argument, through a
 * function that the executable does not export. */
#include <stdlib.h>
#include <string.h>

enum { BLOCKS = 5000, BYTES = 3000 };

void sdallocx(void *block, size_t size, int flags);

int main(int argc, char **argv)
{
    static void *volatile blocks[BLOCKS];
    (void)argv;
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = memset(malloc(BYTES), 1, BYTES);
    for (int i = 0; i < BLOCKS; i++) {
        if (argc > 1)
            sdallocx(blocks[i], BYTES, 0);
        else
            free(blocks[i]);
        blocks[i] = NULL;
    }
    return 0;
}
