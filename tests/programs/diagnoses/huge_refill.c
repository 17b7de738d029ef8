// jemalloc gives freed buffers back at once (12 MiB at "purged"), and huge pages then refill them
// (201 MiB). MADV_COLLAPSE stands in for khugepaged. With any argument it turns huge pages off.
// env: LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0
// expect-problem: true
// expect-cause: huge_pages
// expect-site: call_buffer
// reject: has kept
#include "scenario.h"
#include <sys/prctl.h>
enum { BLOCKS = 3000, BYTES = 65536, COLLAPSE = 25 };
static char *blocks[BLOCKS];
static NOINLINE char *call_buffer(void)
{
    return memset(malloc(BYTES), 1, BYTES);
}
int main(int argc, char **argv __attribute__((unused)))
{
    if (argc > 1)
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = call_buffer();
    for (int i = 0; i < BLOCKS; i++)
        if (i % 25)
            free(blocks[i]);
    checkpoint("purged");
    for (int i = 0; i < BLOCKS; i += 25) /* what khugepaged would do over the next minutes */
        madvise((void *)((size_t)blocks[i] & -(2 * MIB)), 2 * MIB, COLLAPSE);
    checkpoint("idle");
    return 0;
}
