/* A service that does one round of work for each byte that it reads, and answers with a byte.
 *
 * Usage: service MARK_EVERY [FORK_EVERY]. It leaks in every round, and churns blocks, mappings,
 * threads and pools. A round writes about 10 KiB of trace. */
#include <fragtrace.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum { SLOTS = 256, CHURN = 1200, LEAKED_BYTES = 100 << 10, MAPPING_BYTES = 64 << 10 };

static void *slots[SLOTS], *volatile kept;
static char arena[4096];

static void *churn(void *unused)
{
    for (int i = 0; i < CHURN; i++) {
        void **slot = &slots[rand() % SLOTS];
        if (i % 8 == 0) {
            *slot = realloc(*slot, 16 + rand() % 2000);
        } else {
            free(*slot);
            *slot = i % 8 == 1 ? calloc(1, 16 + rand() % 500) : malloc(16 + rand() % 500);
        }
    }
    return unused;
}

static NOINLINE void leak(void)
{
    kept = memset(malloc(LEAKED_BYTES), 1, LEAKED_BYTES);
}

static NOINLINE void spike(void)
{
    size_t bytes = 48 << 20;
    kept = memset(malloc(bytes), 1, bytes);
    fragtrace_mark("spike");
    free(kept);
}

static NOINLINE void remap(int round)
{
    static char *mappings[8];
    char **mapping = &mappings[round % 8];
    if (*mapping != NULL)
        munmap(*mapping, MAPPING_BYTES);
    *mapping =
        mmap(NULL, MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(*mapping, 1, MAPPING_BYTES);
    madvise(*mapping, 8192, MADV_DONTNEED);
    mprotect(*mapping + 16384, 4096, PROT_NONE);
}

static NOINLINE void use_pools(int round)
{
    if (round == 0)
        fragtrace_pool_create(arena, "lasting", sizeof arena);
    fragtrace_pool_alloc(arena, arena + round % 256 * 16, 16);
    if (round % 3 == 0)
        fragtrace_pool_free(arena, arena + round % 256 * 16);
    fragtrace_pool_free(arena, arena + 1);
    if (round % 20 == 0) {
        fragtrace_pool_create(slots, "passing", 0);
        fragtrace_pool_segment_fresh(slots, slots, 64);
    } else if (round % 20 == 10) {
        fragtrace_pool_destroy(slots);
    }
}

static NOINLINE void run_child(void)
{
    if (fork() == 0) {
        churn(NULL);
        leak();
        _exit(0);
    }
    wait(NULL);
}

/* It lives as long as the service, and only then touches what it inherited. */
static NOINLINE void start_worker(void)
{
    int ends[2];
    if (pipe(ends) != 0 || fork() != 0)
        return;
    close(ends[1]);
    if (read(ends[0], ends, 1) == 0)
        churn(NULL);
    _exit(0);
}

int main(int argc, char **argv)
{
    int mark_every = atoi(argv[1]), fork_every = argc > 2 ? atoi(argv[2]) : 0;
    char byte;
    for (int round = 0; read(0, &byte, 1) == 1; round++) {
        pthread_t thread;
        pthread_create(&thread, NULL, churn, NULL);
        pthread_join(thread, NULL);
        churn(NULL);
        leak();
        remap(round);
        use_pools(round);
        if (round == 3)
            spike();
        if (round == 5)
            start_worker();
        if (round % 16 == 2)
            kept = malloc((size_t)1 << 46);
        if (fork_every != 0 && round % fork_every == 0)
            run_child();
        if (mark_every != 0 && round % mark_every == 0)
            fragtrace_mark("round");
        if (write(1, &byte, 1) != 1)
            return 1;
    }
    return 0;
}
