/* Provokes one kind of refusal, three times from one call stack.
 * Usage: refused invalid|overflow|address_space|address_limit|data_limit|map_count|commit */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <stdint.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

enum { PAGE = 4096, ATTEMPTS = 3 };

static volatile size_t attempts = ATTEMPTS;

static NOINLINE int map_refused(size_t size, int access)
{
    return mmap(NULL, size, access, ANONYMOUS, -1, 0) == MAP_FAILED;
}

static NOINLINE int calloc_refused(size_t count, size_t size)
{
    void *volatile block = calloc(count, size);
    return block == NULL;
}

static void limit(int resource)
{
    require(setrlimit(resource, &(struct rlimit){512 * MIB, 512 * MIB}) == 0, "setrlimit");
}

/* Neighbours with different access do not merge. */
static NOINLINE void use_every_mapping(void)
{
    for (int i = 0;
         mmap(NULL, PAGE, i % 2 ? PROT_READ : PROT_NONE, ANONYMOUS, -1, 0) != MAP_FAILED;)
        i++;
}

static size_t twice_the_memory(void)
{
    struct sysinfo info;
    require(sysinfo(&info) == 0, "sysinfo");
    return 2 * (info.totalram + info.totalswap) * info.mem_unit;
}

static NOINLINE int attempt(const char *kind)
{
    if (strcmp(kind, "invalid") == 0)
        return map_refused(0, PROT_READ);
    if (strcmp(kind, "overflow") == 0)
        return calloc_refused(SIZE_MAX / 2, attempts);
    if (strcmp(kind, "address_space") == 0)
        return map_refused((size_t)1 << 60, PROT_NONE);
    if (strcmp(kind, "map_count") == 0)
        return map_refused(PAGE, PROT_WRITE);
    return calloc_refused(1, strcmp(kind, "commit") == 0 ? twice_the_memory() : 600 * MIB);
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage");
    require(!calloc_refused(1, 100), "a small request");
    if (strcmp(argv[1], "address_limit") == 0)
        limit(RLIMIT_AS);
    if (strcmp(argv[1], "data_limit") == 0)
        limit(RLIMIT_DATA);
    if (strcmp(argv[1], "map_count") == 0)
        use_every_mapping();
    for (size_t i = 0; i < attempts; i++)
        require(attempt(argv[1]), "the request should fail");
    return 0;
}
