// Linked with gaps between its LOAD segments, as Debian's make, bc and lsof are. For such an
// executable _dl_find_object gives one segment at a time, and the unwind tables lie in another.
// cflags: -Wl,-z,max-page-size=0x10000
// expect-exit: 0
// expect-leak: leak_three_frames_up 123 1
#include <stdio.h>
#include <stdlib.h>

static void *volatile sink;

__attribute__((noinline)) void inner(void)
{
    sink = malloc(123);
}
__attribute__((noinline)) void middle(void)
{
    inner();
}
__attribute__((noinline)) void leak_three_frames_up(void)
{
    middle();
}

int main(void)
{
    leak_three_frames_up();
    puts("ok");
    return 0;
}
