// Runs itself under glibc's checking allocator, whose symbols have only hidden versions. Calls must
// still reach it: there a block's usable size is exactly what was asked for.
// expect-exit: 0
// expect-leak: leak_checked 20 1
#define _GNU_SOURCE
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *volatile sink;

__attribute__((noinline)) void leak_checked(void)
{
    sink = malloc(20);
}

int main(int argc, char **argv)
{
    (void)argc;
    if (getenv("MALLOC_CHECK_") == NULL) {
        char *preload;
        if (asprintf(&preload, "%s libc_malloc_debug.so.0", getenv("LD_PRELOAD") ?: "") < 0)
            return 1;
        setenv("LD_PRELOAD", preload, 1);
        setenv("MALLOC_CHECK_", "3", 1);
        execv("/proc/self/exe", argv);
        return 1;
    }
    leak_checked();
    if (malloc_usable_size(sink) != 20) {
        printf("usable size %zu: the checking allocator was bypassed\n", malloc_usable_size(sink));
        return 1;
    }
    puts("ok");
    return 0;
}
