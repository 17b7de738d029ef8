// glibc's heap is trimmed around a few rows, and huge pages then refill it. MADV_COLLAPSE stands in
// for khugepaged. "fix" turns huge pages off.
// expect-problem: true
// expect-cause: huge_pages
// expect-site: cache_row
#include "scenario.h"
#include <malloc.h>
#include <sys/prctl.h>

enum { ROWS = 8000, BYTES = 11000, COLLAPSE = 25 };
static char *rows[ROWS];

static NOINLINE char *cache_row(void)
{
    return memset(malloc(BYTES), 1, BYTES);
}

int main(int argc, char **argv __attribute__((unused)))
{
    if (argc > 1)
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    for (int i = 0; i < ROWS; i++)
        rows[i] = cache_row();
    for (int i = 0; i < ROWS; i++)
        if (i % 60 != 19)
            free(rows[i]);
    malloc_trim(0);
    for (int i = 19; i < ROWS; i += 60)
        madvise((void *)((size_t)rows[i] & -(2 * MIB)), 2 * MIB, COLLAPSE);
    checkpoint("idle");
    return 0;
}
