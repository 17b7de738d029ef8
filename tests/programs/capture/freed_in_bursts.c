/* For an allocator that is linked in. It empties its heap again and again, with free() alone, so
 * that snapshots meet every stage of that.
 *
 *   freed_in_bursts many|one
 */
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BURSTS = 24, BLOCKS = 1500, BYTES = 64 << 10 };

static void *volatile blocks[BLOCKS];

static void release_many(int burst)
{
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

/* It is gone only for an instant each time. */
static void replace_one(void)
{
    for (time_t end = time(NULL) + 3; time(NULL) < end;) {
        blocks[0] = memset(malloc((size_t)BLOCKS * BYTES), 1, BYTES);
        usleep(50);
        free(blocks[0]);
    }
}

int main(int argc, char **argv)
{
    if (strcmp(argv[argc - 1], "one") == 0) {
        replace_one();
        return 0;
    }
    for (int burst = 0; burst < BURSTS; burst++)
        release_many(burst);
    return 0;
}
