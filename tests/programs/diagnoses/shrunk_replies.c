// A thread reads each reply into 256 KiB and trims the buffer to a few hundred bytes, over marked
// rounds. "fix" copies it instead.
// expect-problem: true
// expect-cause: shrunk_blocks
// expect-site: fit_reply
#include "scenario.h"
#include <pthread.h>

enum { ROUNDS = 5, REPLIES = 3000, BYTES = 256 << 10 };
static void *volatile sink;
static int fix;

static NOINLINE void *receive(size_t size)
{
    return memset(malloc(BYTES), 1, size);
}

static NOINLINE void *fit_reply(void *buffer, size_t size)
{
    if (!fix)
        return realloc(buffer, size);
    void *copy = memcpy(malloc(size), buffer, size);
    free(buffer);
    return copy;
}

static void *fetch(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < REPLIES; i++)
            sink = fit_reply(receive(200 + i % 700), 200 + i % 700);
        if (!fix)
            checkpoint("round");
    }
    return unused;
}

int main(int argc, char **argv __attribute__((unused)))
{
    pthread_t thread;
    fix = argc > 1;
    require(pthread_create(&thread, NULL, fetch, NULL) == 0, "pthread_create");
    pthread_join(thread, NULL);
    checkpoint("idle");
    return 0;
}
