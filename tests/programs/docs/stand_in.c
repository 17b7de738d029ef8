/* Stands in for whichever program an example in the manual names. Each round it leaks a little and
 * makes a mark for each word of $LABELS. It then says "ready" and waits for the end of its input.
 */
#define _GNU_SOURCE
#include "fragtrace.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))

enum { ROUNDS = 6, BLOCKS = 400, BUFFER_BYTES = 4096 };

static void *volatile kept;

static NOINLINE void *keep_some(void)
{
    return memset(malloc(48), 1, 48);
}

static NOINLINE void churn(void)
{
    void *volatile blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = memset(malloc(1000), 1, 1000);
        if (i % 8 == 0)
            kept = keep_some();
    }
    for (int i = 0; i < BLOCKS; i++)
        free(blocks[i]);
}

static void mark_each(const char *labels)
{
    char *copy = strdup(labels), *rest = copy, *label;
    while ((label = strsep(&rest, " ")) != NULL)
        fragtrace_mark(label);
    free(copy);
}

int main(void)
{
    static char pool[BUFFER_BYTES];
    const char *labels = getenv("LABELS");

    fragtrace_pool_create(pool, "buffers", sizeof pool);
    fragtrace_pool_segment_fresh(pool, pool, sizeof pool);
    for (int round = 0; round < ROUNDS; round++) {
        churn();
        mark_each(labels != NULL ? labels : "round");
    }
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
