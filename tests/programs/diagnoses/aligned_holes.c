// glibc 2.36 cannot fit an aligned frame into the hole that the last one left, so the heap grows by
// 1 MiB a turn: 300 MiB with 29 KiB live. "fix" uses plain malloc (2 MiB); "pool" keeps the notes
// out of the heap (10 MiB). A trim returns the pages and leaves the cause.
// expect-problem: true
// expect-cause: alignment
// expect-site: frame_buffer|frame_note
#include "scenario.h"
#include <malloc.h>

static int plain;
static void *volatile notes[300];

static NOINLINE void *frame_buffer(size_t size)
{
    void *p = NULL;
    if (plain)
        p = malloc(size + 64);
    else
        require(posix_memalign(&p, 64, size) == 0, "posix_memalign");
    return memset(p, 1, size);
}

static NOINLINE void *frame_note(void)
{
    return memset(malloc(100), 1, 100);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    static char pool[300][112];
    plain = !strcmp(mode, "fix");
    for (int i = 0; i < 300; i++) {
        void *volatile frame = frame_buffer(MIB);
        notes[i] = strcmp(mode, "pool") ? frame_note() : pool[i];
        free(frame);
    }
    checkpoint("idle");
    malloc_trim(0);
    checkpoint("trimmed");
    return 0;
}
