// Two threads each make a tensor of 200 KiB for every step, aligned to 256 bytes, and keep the
// step's loss. "fix" reuses one tensor.
// expect-problem: true
// expect-cause: alignment
// expect-site: new_tensor
#include "scenario.h"
#include <malloc.h>
#include <pthread.h>

enum { THREADS = 2, STEPS = 220, BYTES = 200 << 10 };
static void *volatile sink;
static int fix;
static pthread_barrier_t barrier;

static NOINLINE void *new_tensor(void)
{
    return memset(aligned_alloc(256, BYTES), 1, BYTES);
}
static NOINLINE void keep_loss(void)
{
    sink = memset(malloc(400), 1, 400);
}

static void *train(void *unused)
{
    void *volatile tensor = new_tensor();
    pthread_barrier_wait(&barrier); // or the second thread may inherit the first one's arena
    for (int step = 0; step < STEPS; step++) {
        keep_loss();
        if (!fix) {
            free(tensor);
            tensor = new_tensor();
        }
    }
    return unused;
}

int main(int argc, char **argv __attribute__((unused)))
{
    pthread_t threads[THREADS];
    fix = argc > 1;
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, train, NULL) == 0, "pthread_create");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    checkpoint("idle");
    malloc_trim(0);
    checkpoint("trimmed");
    return 0;
}
