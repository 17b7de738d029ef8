/* Makes more of one thing than a page can show, irregularly, so that it compresses badly.
 * Usage: plenty blocks|scattered|stacks|marks|processes|mappings COUNT */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <sys/wait.h>

enum { PAGE = 4096, STACK_DEPTH = 110 };

static void *volatile kept;

static unsigned next_random(void)
{
    static unsigned long long state = 1;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return state >> 33;
}

static NOINLINE void *small_record(void)
{
    return memset(malloc(8 + next_random() % 17), 1, 8);
}

static NOINLINE void *large_record(void)
{
    return memset(malloc(25 + next_random() % 60), 1, 25);
}

static void make_blocks(long count)
{
    for (long i = 0; i < count; i++)
        kept = next_random() % 4 ? small_record() : large_record();
}

/* Leaves small blocks a page or three apart. */
static void make_scattered(long count)
{
    char **buffers = malloc(count * sizeof *buffers);
    for (long i = 0; i < count; i++) {
        buffers[i] = malloc(PAGE + next_random() % (2 * PAGE));
        make_blocks(1);
    }
    for (long i = 0; i < count; i++)
        free(buffers[i]);
    free(buffers);
}

static void turn_right(int depth);

static NOINLINE void turn_left(int depth)
{
    if (depth == 0)
        kept = small_record();
    else
        (next_random() % 2 ? turn_left : turn_right)(depth - 1);
}

static NOINLINE void turn_right(int depth)
{
    if (depth == 0)
        kept = large_record();
    else
        (next_random() % 2 ? turn_left : turn_right)(depth - 1);
}

static void make_process(void)
{
    make_blocks(1);
    pid_t child = fork();
    require(child >= 0, "fork");
    if (child == 0)
        _exit(0);
    waitpid(child, NULL, 0);
}

static NOINLINE void make_mapping(long number)
{
    int access = number % 2 ? PROT_READ : PROT_NONE;
    kept = mmap(NULL, PAGE * (1 + next_random() % 9), access, ANONYMOUS, -1, 0);
    require(kept != MAP_FAILED, "mmap");
}

int main(int argc, char **argv)
{
    require(argc == 3, "usage");
    if (strcmp(argv[1], "scattered") == 0) {
        make_scattered(atol(argv[2]));
        return 0;
    }
    for (long i = 0, count = atol(argv[2]); i < count; i++) {
        if (strcmp(argv[1], "blocks") == 0) {
            make_blocks(1);
        } else if (strcmp(argv[1], "stacks") == 0) {
            turn_left(STACK_DEPTH);
        } else if (strcmp(argv[1], "marks") == 0) {
            make_blocks(20);
            checkpoint("round");
        } else if (strcmp(argv[1], "processes") == 0) {
            make_process();
        } else {
            make_mapping(i);
        }
    }
    return 0;
}
