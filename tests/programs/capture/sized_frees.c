/* For a jemalloc that is linked in. It frees all that it allocates.
 *
 *   sized_frees free|sized|busy
 *
 * The last two free through a function that the executable does not export. With `busy`, another
 * thread allocates and frees in the usual way, as fast as it can, until the end.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BLOCKS = 5000, BUSY_BLOCKS = 40000, BYTES = 3000 };

void sdallocx(void *block, size_t size, int flags);

static void *churn(void *unused)
{
    for (void *volatile block; (block = malloc(BYTES)) != NULL;)
        free(block);
    return unused;
}

int main(int argc, char **argv)
{
    static void *volatile blocks[BUSY_BLOCKS];
    int is_busy = strcmp(argv[argc - 1], "busy") == 0, count = is_busy ? BUSY_BLOCKS : BLOCKS;
    pthread_t thread;

    if (is_busy && pthread_create(&thread, NULL, churn, NULL) != 0)
        return 1;
    for (int i = 0; i < count; i++)
        blocks[i] = memset(malloc(BYTES), 1, BYTES);
    for (int i = 0; i < count; i++) {
        if (strcmp(argv[argc - 1], "free") == 0)
            free(blocks[i]);
        else
            sdallocx(blocks[i], BYTES, 0);
        blocks[i] = NULL;
    }
    return is_busy ? usleep(1500000) : 0;
}
