/* For an allocator that is linked in. It fills its heap and frees it again with free() alone, each
 * time at another pace, so that snapshots meet every stage of a release. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BURSTS = 24, BLOCKS = 1500, BYTES = 64 << 10 };

int main(void)
{
    static void *volatile blocks[BLOCKS];
    for (int burst = 0; burst < BURSTS; burst++) {
        for (int i = 0; i < BLOCKS; i++)
            blocks[i] = memset(malloc(BYTES), 1, 64);
        usleep(20000);
        for (int i = 0; i < BLOCKS; i++) {
            free(blocks[i]);
            blocks[i] = NULL;
            if (i == BLOCKS / 10)
                usleep(200 * (unsigned)burst);
        }
        usleep(20000);
    }
    return 0;
}
