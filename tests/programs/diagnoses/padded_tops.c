// A pad of 48 MiB keeps the top of every arena after its thread has freed everything.
// env: MALLOC_TOP_PAD_=50331648
// expect-problem: true
// expect-cause: arena_tops
// expect-site: decode_packet
// expect-setting: MALLOC_TOP_PAD_
#include "scenario.h"
#include <malloc.h>
#include <pthread.h>

enum { THREADS = 6, PACKETS = 700, BYTES = 21000 };
static pthread_barrier_t full, empty;

static NOINLINE void *decode_packet(void)
{
    return memset(malloc(BYTES), 1, BYTES);
}

static void *serve(void *unused)
{
    void *volatile packets[PACKETS];
    for (int i = 0; i < PACKETS; i++)
        packets[i] = decode_packet();
    pthread_barrier_wait(&full);
    for (int i = PACKETS; i-- > 0;)
        free(packets[i]);
    pthread_barrier_wait(&empty);
    pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_barrier_init(&full, NULL, THREADS);
    pthread_barrier_init(&empty, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&thread, NULL, serve, NULL) == 0, "pthread_create");
    pthread_barrier_wait(&empty);
    checkpoint("idle");
    malloc_trim(0);
    checkpoint("trimmed");
    return 0;
}
