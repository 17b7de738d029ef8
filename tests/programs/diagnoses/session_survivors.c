// Three threads parse documents into nodes of mixed sizes, and keep a short name for each. The
// nodes are freed, but a name stays on nearly every page. "fix" makes the names afterwards.
// expect-problem: true
// expect-cause: survivors
// expect-site: intern_name
#include "scenario.h"
#include <malloc.h>
#include <pthread.h>

enum { THREADS = 3, NODES = 30000 };
static void *volatile sink;
static pthread_barrier_t parsed;
static int fix;

static NOINLINE void *parse_node(size_t size)
{
    return memset(malloc(size), 1, size);
}
static NOINLINE void intern_name(void)
{
    sink = memset(malloc(40), 1, 40);
}

static void *parse(void *unused)
{
    void *volatile nodes[NODES];
    for (int i = 0; i < NODES; i++) {
        nodes[i] = parse_node(200 + i * 37 % 1100);
        if (!fix && i % 4 == 0)
            intern_name();
    }
    pthread_barrier_wait(&parsed);
    for (int i = 0; i < NODES; i++)
        free(nodes[i]);
    for (int i = 0; fix && i < NODES / 4; i++)
        intern_name();
    return unused;
}

int main(int argc, char **argv __attribute__((unused)))
{
    pthread_t threads[THREADS];
    fix = argc > 1;
    pthread_barrier_init(&parsed, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, parse, NULL) == 0, "pthread_create");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (fix)
        malloc_trim(0);
    checkpoint("idle");
    return 0;
}
