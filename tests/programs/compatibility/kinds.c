/* One small run of each kind that the samples of a release hold. Usage: kinds KIND */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fragtrace.h"

#define NOINLINE __attribute__((noinline))
#define MIB ((size_t)1 << 20)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

enum { BLOCKS = 200, BLOCK_BYTES = 60000 };

static void *volatile kept;

static NOINLINE void *touched(size_t size)
{
    char *block = malloc(size);
    if (block == NULL)
        abort();
    return memset(block, 1, size);
}

static NOINLINE void keep_token(size_t size)
{
    kept = calloc(1, size);
}

/* Small blocks stay between large ones that go. */
static NOINLINE void *scatter(void *unused)
{
    void *large[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        large[i] = touched(BLOCK_BYTES);
        keep_token(48);
    }
    fragtrace_mark("full");
    for (int i = 0; i < BLOCKS; i++)
        free(large[i]);
    fragtrace_mark("idle");
    return unused;
}

static void grow(void)
{
    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < 10; i++)
            keep_token(50000);
        fragtrace_mark("round");
    }
}

static void fork_and_exec(char *self)
{
    void *inherited = touched(5000);
    for (int child = 0; child < 2; child++) {
        if (fork() == 0) {
            free(inherited);
            keep_token(700);
            if (child == 1)
                execl(self, self, "growth", (char *)NULL);
            exit(3);
        }
        wait(NULL);
    }
}

static void threads(void)
{
    pthread_t each[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&each[i], NULL, scatter, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(each[i], NULL);
}

static void failure(void)
{
    char *range = mmap(NULL, 64 * MIB, PROT_NONE, ANONYMOUS, -1, 0);
    mprotect(range, MIB, PROT_READ | PROT_WRITE);
    memset(range, 1, MIB);
    madvise(range, MIB / 2, MADV_DONTNEED);
    munmap(range + 8 * MIB, 16 * MIB);
    kept = realloc(touched(MIB), 4 * MIB);
    setrlimit(RLIMIT_AS, &(struct rlimit){1024 * MIB, 1024 * MIB});
    keep_token(2000 * MIB);
}

static void pools(void)
{
    char *pool = mmap(NULL, 8 * MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    fragtrace_pool_create(pool, "buffers", 8 * MIB);
    for (int i = 0; i < 6; i++) {
        fragtrace_pool_segment_fresh(pool, pool + i * MIB, MIB);
        fragtrace_pool_alloc(pool, memset(pool + i * MIB, 1, MIB), 100);
        fragtrace_mark("round");
    }
    fragtrace_pool_free(pool, pool);
    fragtrace_pool_segment_return(pool, pool);
    fragtrace_pool_segment_return(pool, pool);
    fragtrace_pool_segment_reused(pool, pool, MIB);
}

int main(int count, char **words)
{
    const char *kind = words[count - 1];
    char input;

    if (strcmp(kind, "growth") == 0)
        grow();
    else if (strcmp(kind, "fork") == 0)
        fork_and_exec(words[0]);
    else if (strcmp(kind, "threads") == 0)
        threads();
    else if (strcmp(kind, "failure") == 0)
        failure();
    else if (strcmp(kind, "pools") == 0 || strcmp(kind, "wait") == 0)
        pools();
    else
        scatter(NULL);
    if (strcmp(kind, "wait") == 0) {
        dprintf(STDOUT_FILENO, "%d\n", getpid());
        return (int)read(STDIN_FILENO, &input, 1);
    }
    return 0;
}
