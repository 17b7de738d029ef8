/* Reaches an allocator's own entry points, if it has them. Usage: own_api tc|mi|none */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <dlfcn.h>

extern void *mallocx(size_t size, int flags) __attribute__((weak));
static void *volatile sink;

static void *find(const char *prefix, const char *name)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%s_%s", prefix, name);
    return dlsym(RTLD_DEFAULT, symbol);
}

static NOINLINE void leak_by_own_api(const char *prefix)
{
    void *(*allocate)(size_t) = find(prefix, "malloc");
    void *(*resize)(void *, size_t) = find(prefix, "realloc");
    void (*release)(void *) = find(prefix, "free");
    sink = allocate(1000);
    sink = resize(malloc(10), 2000);
    release(malloc(50));
    free(allocate(60));
    sink = strdup(prefix);
    free(sink);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "none") != 0)
        leak_by_own_api(argv[1]);
    return mallocx != NULL;
}
