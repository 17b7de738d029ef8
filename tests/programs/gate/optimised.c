/* Leaks in every shape that an optimiser rearranges: tail calls, identical functions, recursion,
 * clones, merged call sites and a malloc that may be removed.
 * Usage: optimised [RECORDS [new|swap]]. `new` leaks 1 KiB more, at a site of its own; `swap` does
 * too, and mends a larger leak beside it. */
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noinline))

#ifdef MOVED
KEPT int unrelated(int count)
{
    return count > 1 ? rand() + unrelated(count - 1) : 0;
}
#line 500
#endif

static void *volatile sink;
static volatile int many = 40;

KEPT static void *tail_inner(size_t size)
{
    return malloc(size);
}

KEPT static void *tail_outer(size_t size)
{
    return tail_inner(size + 8);
}

KEPT static void use_tail_calls(void)
{
    for (int i = 0; i < many; i++)
        sink = tail_outer(300);
}

#define TWIN(name) \
    KEPT static void name(size_t size) \
    { \
        for (int i = 0; i < many; i++) \
            sink = malloc(size); \
    }
TWIN(first_twin)
TWIN(second_twin)
TWIN(third_twin)

KEPT static void call_a_twin(void)
{
    third_twin(many + 500);
}

KEPT static int recurse(int depth)
{
    sink = malloc(150);
    return depth > 0 ? 1 + recurse(depth - 1) : 0;
}

static void pong(int depth);

KEPT static void ping(int depth)
{
    sink = malloc(170);
    if (depth > 0)
        pong(depth - 1);
}

KEPT static void pong(int depth)
{
    sink = malloc(190);
    if (depth > 0)
        ping(depth - 1);
}

KEPT static void cloned(size_t size, int unused)
{
    (void)unused;
    for (int i = 0; i < many; i++)
        sink = malloc(size);
}

static void merged_left(void)
{
    sink = malloc(1500);
}

static void merged_right(void)
{
    sink = malloc(2500);
}

KEPT static void choose(int side)
{
    if (side)
        merged_left();
    else
        merged_right();
}

static void removable(void)
{
    void *unused = malloc(64);
    (void)unused;
}

KEPT static void keep_records(int count)
{
    for (int i = 0; i < count; i++)
        sink = malloc(100);
}

KEPT static void mendable(void)
{
    for (int i = 0; i < many; i++)
        sink = calloc(1, 90);
}

KEPT static void new_leak(void)
{
    sink = malloc(1024);
}

int main(int argc, char **argv)
{
    use_tail_calls();
    first_twin(many + 100);
    second_twin(many + 200);
    third_twin(many + 300);
    call_a_twin();
    recurse(many);
    ping(many);
    cloned(210, 7);
    for (int i = 0; i < many; i++)
        choose(i % 2);
    removable();
    keep_records(argc > 1 ? atoi(argv[1]) : 100);
    if (argc < 3 || strcmp(argv[2], "swap") != 0)
        mendable();
    if (argc > 2)
        new_leak();
    return 0;
}
