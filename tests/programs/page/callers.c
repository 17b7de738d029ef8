/* Many small sites behind a wrapper, and one site with two callers whose table goes between the
 * marks. */
#include <stdlib.h>
#include <string.h>

#include "fragtrace.h"

#define APART __attribute__((noinline))

static void *volatile kept;

static APART void *xmalloc(size_t size)
{
    return memset(malloc(size), 1, size);
}

#define KEEPER(n) \
    static APART void keep_##n(void) \
    { \
        kept = xmalloc(4000 + (n)); \
    }
#define EACH(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14)
#define CALL(n) keep_##n();
EACH(KEEPER)

static APART void *load_table(size_t size)
{
    return xmalloc(size);
}

static APART void *for_users(void)
{
    return load_table(40 << 20);
}

static APART void for_groups(void)
{
    for (int i = 0; i < 100; i++)
        kept = load_table(10);
}

int main(void)
{
    void *table = kept = for_users();
    for_groups();
    fragtrace_mark("before");
    free(table);
    EACH(CALL)
    fragtrace_mark("after");
}
