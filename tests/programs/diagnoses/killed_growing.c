// A steady cache, and then one request maps and fills 400 MiB until the process is killed, as by
// the out-of-memory killer. All 400 MiB is that request's, though the last snapshot saw only part.
// at: end
// expect-problem: true
// expect-cause: killed
// expect-site: expand_query
// expect-mib: 400
// reject: [Nn]othing wrong
#include "scenario.h"
#include <signal.h>

static void *volatile sink;

static NOINLINE void fill_cache(void)
{
    for (int i = 0; i < 25600; i++)
        sink = memset(malloc(4096), 1, 4096);
}

static NOINLINE void expand_query(void)
{
    for (int i = 0; i < 400; i++)
        sink = memset(mmap(NULL, MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0), 1, MIB);
}

int main(void)
{
    fill_cache();
    sleep(2);
    expand_query();
    return raise(SIGKILL);
}
