// The tables ask for 1 GiB and touch 16 pages; the records hold 114 of the 116 MiB resident. "no-
// tables" saves nothing, and "no-records" nearly everything.
// expect-problem: false
// expect-site: load_record
// expect-mib: 114
#include "scenario.h"

static void *volatile keep[2048];

static NOINLINE void *reserve_table(void)
{
    return memset(malloc(64 * MIB), 1, 4096);
}
static NOINLINE void *load_record(void)
{
    return memset(malloc(60000), 1, 60000);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    for (int i = 0; i < 16 && strcmp(mode, "no-tables") != 0; i++)
        keep[i] = reserve_table();
    for (int i = 16; i < 2016 && strcmp(mode, "no-records") != 0; i++)
        keep[i] = load_record();
    checkpoint("idle");
    return 0;
}
