/* A pool of 64 KiB segments that describes itself through fragtrace.h and keeps counters of its
 * own. Each mark prints them. It compiles as C and as C++.
 * Usage: segments [misuse|fork|threads|wait]. With wait it pauses at "busy" for a line of input. */
#include <fragtrace.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum { SEGMENT_BYTES = 64 << 10, MOST = 256, THREADS = 4 };

static struct {
    void *idle[MOST];
    size_t idle_count, out, fresh, reused, capacity;
} pool;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *held[MOST];

static inline __attribute__((always_inline)) void *take(void)
{
    void *segment;
    pthread_mutex_lock(&lock);
    pool.out++;
    if (pool.idle_count > 0) {
        segment = pool.idle[--pool.idle_count];
        pool.reused++;
        fragtrace_pool_segment_reused(&pool, segment, SEGMENT_BYTES);
    } else {
        segment = memset(malloc(SEGMENT_BYTES), 1, SEGMENT_BYTES);
        pool.fresh++;
        pool.capacity += SEGMENT_BYTES;
        fragtrace_pool_resize(&pool, pool.capacity);
        fragtrace_pool_segment_fresh(&pool, segment, SEGMENT_BYTES);
    }
    pthread_mutex_unlock(&lock);
    return segment;
}

static void give_back(void *segment)
{
    pthread_mutex_lock(&lock);
    fragtrace_pool_segment_return(&pool, segment);
    pool.out--;
    pool.idle[pool.idle_count++] = segment;
    pthread_mutex_unlock(&lock);
}

static void shrink_to(size_t idle_count)
{
    for (; pool.idle_count > idle_count; pool.capacity -= SEGMENT_BYTES)
        free(pool.idle[--pool.idle_count]);
    fragtrace_pool_resize(&pool, pool.capacity);
}

static void mark(const char *label)
{
    fragtrace_mark(label);
    printf("{\"label\": \"%s\", \"capacity_bytes\": %zu, \"used_bytes\": %zu, \"segments\": %zu, "
           "\"fresh\": %zu, \"reused\": %zu}\n",
           label, pool.capacity, pool.out * SEGMENT_BYTES, pool.out, pool.fresh, pool.reused);
    fflush(stdout);
}

static NOINLINE void open_pool(void)
{
    fragtrace_pool_create(&pool, "buffers", 0);
}

static NOINLINE void serve_requests(int count)
{
    for (int i = 0; i < count; i++) {
        held[i] = take();
        fragtrace_pool_alloc(&pool, held[i], 100);
        fragtrace_pool_alloc(&pool, (char *)held[i] + 128, 50);
        fragtrace_pool_free(&pool, held[i]);
    }
}

static NOINLINE void forget_buffers(int count)
{
    for (int i = 0; i < count; i++)
        take();
}

/* A second pool, of blocks alone, that is cleaned up properly. */
static NOINLINE void use_scratch(void)
{
    static char scratch[4096];
    fragtrace_pool_create(scratch, "scratch", sizeof scratch);
    for (int i = 0; i < 10; i++)
        fragtrace_pool_alloc(scratch, scratch + 64 * i, 40);
    fragtrace_pool_free(scratch, scratch + 64);
    mark("scratch");
    fragtrace_pool_destroy(scratch);
}

static NOINLINE void misuse(void)
{
    void *segment = take();
    fragtrace_pool_segment_fresh(&pool, (char *)segment + 16, 16);
    give_back(segment);
    fragtrace_pool_segment_return(&pool, segment);
    fragtrace_pool_segment_return(&pool, segment);
    fragtrace_pool_segment_fresh(&lock, segment, SEGMENT_BYTES);
    fragtrace_pool_destroy(NULL);
    fragtrace_pool_free(&pool, NULL);
    fragtrace_pool_create(&pool, NULL, 1);
}

static void *churn(void *unused)
{
    for (int i = 0; i < 5000; i++)
        give_back(take());
    return unused;
}

static void churn_in_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, churn, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    open_pool();
    serve_requests(100);
    for (int i = 0; i < 100; i++)
        give_back(held[i]);
    serve_requests(60);
    mark("busy");
    if (strcmp(mode, "wait") == 0 && getchar() == EOF)
        return 1;
    for (int i = 0; i < 60; i++)
        give_back(held[i]);
    forget_buffers(3);
    use_scratch();
    if (strcmp(mode, "misuse") == 0)
        misuse();
    if (strcmp(mode, "threads") == 0)
        churn_in_threads();
    if (strcmp(mode, "fork") == 0 && fork() == 0) {
        forget_buffers(2);
        mark("child");
        return 0;
    }
    wait(NULL);
    shrink_to(10);
    mark("idle");
    return 0;
}
