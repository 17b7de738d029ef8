/* One memory pattern for each verdict, and healthy ones that resemble them.
 * Usage: patterns MODE [ARGUMENT...]; main() lists the modes. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"

#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { MOST_BLOCKS = 100000 };

static void *volatile kept[MOST_BLOCKS], *volatile scratch[MOST_BLOCKS];
static char **arguments;

static NOINLINE void *load_record(size_t size)
{
    return memset(malloc(size), 1, size);
}

static NOINLINE void *keep_session(size_t size)
{
    return memset(malloc(size), 1, size);
}

static NOINLINE char *map_slab(size_t size)
{
    char *slab = mmap(NULL, size, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    return slab == MAP_FAILED ? NULL : slab;
}

static void load_records(int count, size_t size)
{
    for (int i = 0; i < count; i++)
        scratch[i] = load_record(size);
}

static void free_records(int count)
{
    for (int i = 0; i < count; i++)
        free(scratch[i]);
}

static void steady(void)
{
    for (int round = 0; round < 6; round++) {
        load_records(2000, 500);
        checkpoint("round");
        free_records(2000);
    }
}

static void live(void)
{
    load_records(40000, 1000);
    checkpoint("idle");
}

static void slabs(void)
{
    load_records(40, MIB);
    checkpoint("idle");
}

/* Frees its data on the way out, below one block that keeps the heap from shrinking. */
static void teardown(void)
{
    load_records(40000, 1000);
    kept[0] = keep_session(1000);
    free_records(40000);
}

/* The same, with a mark on the way down. */
static void marked_teardown(void)
{
    load_records(40000, 1000);
    kept[0] = keep_session(1000);
    free_records(15000);
    checkpoint("falling");
    for (int i = 15000; i < 40000; i++)
        free(scratch[i]);
}

/* interleave RECORD_BYTES SESSION_BYTES RECORDS_PER_SESSION [RELEASE_FUNCTION ARGUMENT] */
static void interleave(void)
{
    size_t record_bytes = atoi(arguments[0]), session_bytes = atoi(arguments[1]);
    int count = 48 * MIB / record_bytes, spacing = atoi(arguments[2]);

    require(count <= MOST_BLOCKS, "RECORD_BYTES");
    for (int i = 0; i < count; i++) {
        scratch[i] = load_record(record_bytes);
        if (i % spacing == spacing - 1 || i == count - 1)
            kept[i] = keep_session(session_bytes);
    }
    free_records(count);
    checkpoint("idle");
    if (arguments[3] != NULL) {
        void (*release)(long) = (void (*)(long))dlsym(RTLD_DEFAULT, arguments[3]);
        require(release != NULL, arguments[3]);
        release(atoi(arguments[4]));
        checkpoint("released");
    }
}

/* Grows with no marks. With an argument, it frees everything at the end. */
static void creep(void)
{
    for (int i = 0; i < 350; i++) {
        scratch[i] = keep_session(20000);
        usleep(10000);
    }
    if (arguments[0] != NULL)
        free_records(350);
}

/* Purges the inside of each freed block, as an allocator would. */
static void lazy_free(void)
{
    load_records(400, 100000);
    kept[0] = keep_session(100000);
    for (int i = 0; i < 400; i++)
        madvise((void *)(((size_t)scratch[i] + 4200) & ~(size_t)4095), 23 * 4096, MADV_FREE);
    free_records(400);
    checkpoint("idle");
}

static void lazy_slab(void)
{
    madvise(memset(map_slab(40 * MIB), 1, 40 * MIB), 30 * MIB, MADV_FREE);
    checkpoint("idle");
}

static void own_allocator(void)
{
    for (int i = 0; i < 10; i++)
        memset(map_slab(4 * MIB), 1, 4 * MIB);
    checkpoint("idle");
}

static void growing_mappings(void)
{
    for (int i = 0; i < 8; i++) {
        memset(map_slab(2 * MIB), 1, 2 * MIB);
        checkpoint("refresh");
    }
}

/* The large blocks are never touched, but the small ones between them touch every huge page. */
static void sparse_heap(void)
{
    for (int i = 0; i < 20; i++) {
        kept[i] = keep_session(64);
        scratch[i] = malloc(2 * MIB);
    }
    free_records(20);
    checkpoint("idle");
}

/* Small blocks, each on a huge page of its own. */
static void far_apart(void)
{
    for (int i = 0; i < 20; i++)
        kept[i] = memset(aligned_alloc(2 * MIB, 64), 1, 64);
    checkpoint("idle");
}

static void address_limit(void)
{
    struct rlimit limit = {512 * MIB, 512 * MIB};

    require(setrlimit(RLIMIT_AS, &limit) == 0, "setrlimit");
    while (map_slab(64 * MIB) != NULL)
        continue;
}

static void bad_argument(void)
{
    require(map_slab(0) == NULL, "an empty mapping should fail");
}

/* Children that only read, or that write one after another, cost little. */
static void quiet_children(void)
{
    char *shared = memset(map_slab(12 * MIB), 1, 12 * MIB);

    for (int i = 0; i < 8; i++) {
        if (fork() == 0) {
            memset(shared, 2, 2 * MIB);
            exit(0);
        }
        wait(NULL);
    }
}

/* A child that writes shared memory copies nothing. */
static void shared_writer(void)
{
    int flags = MAP_SHARED | MAP_ANONYMOUS;
    char *shared = mmap(NULL, 24 * MIB, PROT_READ | PROT_WRITE, flags, -1, 0);

    if (fork() == 0) {
        memset(shared, 1, 24 * MIB);
        exit(0);
    }
    wait(NULL);
}

/* Marks each argument as a label, after allocating a little more. */
static void labels(void)
{
    for (int i = 0; arguments[i] != NULL; i++) {
        kept[i] = keep_session(100000);
        if (fragtrace_mark)
            fragtrace_mark(arguments[i]);
    }
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"steady", steady},
        {"live", live},
        {"slabs", slabs},
        {"teardown", teardown},
        {"interleave", interleave},
        {"creep", creep},
        {"lazy_free", lazy_free},
        {"marked_teardown", marked_teardown},
        {"lazy_slab", lazy_slab},
        {"own_allocator", own_allocator},
        {"growing_mappings", growing_mappings},
        {"sparse_heap", sparse_heap},
        {"far_apart", far_apart},
        {"address_limit", address_limit},
        {"bad_argument", bad_argument},
        {"quiet_children", quiet_children},
        {"shared_writer", shared_writer},
        {"labels", labels},
    };
    arguments = words + 2;
    for (size_t i = 0; count > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(words[1], modes[i].name) == 0) {
            modes[i].run();
            return 0;
        }
    }
    return 2;
}
