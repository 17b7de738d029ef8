/* Small things that a tracer can get in the way of. Usage: disturbed MODE [COMMAND...] */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static char *volatile sink;

static NOINLINE void leak_here(void)
{
    sink = malloc(20);
}

static NOINLINE void leak_from_below(void)
{
    char padding[64 << 10];
    sink = padding;
    leak_here();
}

/* Runtimes put a guard back over pages that the stack has used. */
static void *guard_used_stack(void *unused)
{
    char *below = (char *)((size_t)__builtin_frame_address(0) & -(size_t)4096) - (96 << 10);
    for (volatile int i = 0; i < 2; i++) {
        (i == 0 ? leak_from_below : leak_here)();
        require(mprotect(below, 64 << 10, i == 0 ? PROT_NONE : PROT_READ | PROT_WRITE) == 0,
                "mprotect");
    }
    return unused;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_t thread;
    int subreaper = 0;
    if (strcmp(mode, "guard") == 0) {
        require(!pthread_create(&thread, NULL, guard_used_stack, NULL) &&
                    !pthread_join(thread, NULL),
                "thread");
    } else if (strcmp(mode, "overrun") == 0) {
        leak_here();
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult)
        memset(sink + 20, ((char *)sink)[20] == 0 ? 0xff : 0, 4); /* never the guard's own value */
        free(sink);
    } else if (strcmp(mode, "as-subreaper") == 0) {
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        execvp(argv[2], argv + 2);
    } else if (strcmp(mode, "reap-all") == 0) {
        require(waitpid(-1, NULL, __WALL | WNOHANG) == -1 && errno == ECHILD, "waitpid");
        require(prctl(PR_GET_CHILD_SUBREAPER, &subreaper) == 0 && subreaper, "subreaper");
    }
    leak_here();
    free(sink = malloc(MIB));
    puts("ok");
    return 0;
}
