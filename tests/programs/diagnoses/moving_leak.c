// One function leaks 8 MiB a round, and only the path to it changes, as under a JIT's tiers. Each
// stack alone looks like a plateau. `check --no-growth` must fail on this program.
// expect-problem: true
// expect-cause: leak
// expect-site: keep_upload
#include "scenario.h"

static void *volatile sink;

static NOINLINE void keep_upload(void)
{
    for (int i = 0; i < 2048; i++)
        sink = memset(malloc(4096), 1, 4096);
}

static NOINLINE void dispatch(int depth)
{
    if (depth > 0)
        dispatch(depth - 1);
    else
        keep_upload();
    sink = NULL;
}

int main(void)
{
    for (int round = 0; round < 8; round++) {
        dispatch(round);
        checkpoint("round");
    }
    checkpoint("idle");
    return 0;
}
