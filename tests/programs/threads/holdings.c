// Uses locks, memfds, System V segments or threads in the way that its argument names.
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <pthread.h>
#include <stdatomic.h>
#include <sys/shm.h>

enum { SEGMENTS = 12, WORKERS = 500 };

static void *map_file(int fd, size_t size)
{
    return memset(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), 1, size);
}

static int new_memfd(size_t size)
{
    int fd = memfd_create("buffer", 0);
    require(fd >= 0 && ftruncate(fd, size) == 0, "memfd");
    return fd;
}

static NOINLINE void mapped_memfd(void)
{
    map_file(new_memfd(48 * MIB), 48 * MIB);
    checkpoint("idle");
}

static NOINLINE void memfd_pool(void)
{
    int pool[4];
    for (int i = 0; i < 4; i++)
        pool[i] = new_memfd(8 * MIB);
    for (int frame = 0; frame < 16; frame++) {
        munmap(map_file(pool[frame % 4], 8 * MIB), 8 * MIB);
        usleep(5000);
    }
    checkpoint("idle");
}

static NOINLINE void full_lock(void)
{
    char *cache = malloc(48 * MIB);
    require(mlock(cache, 48 * MIB) == 0, "mlock");
    checkpoint("idle");
    memset(cache, 1, 48 * MIB);
    checkpoint("filled");
}

static void *go_deep(void *size)
{
    volatile char buffer[(size_t)size];
    for (size_t i = 0; i < sizeof buffer; i += 512)
        buffer[i] = 1;
    return NULL;
}

static NOINLINE void joined_together(void)
{
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        require(pthread_create(&workers[i], NULL, go_deep, (void *)(32 << 10)) == 0, "thread");
    checkpoint("idle");
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
}

static NOINLINE void joined_after_going_deep(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 * MIB);
    require(pthread_create(&thread, &attributes, go_deep, (void *)(24 * MIB)) == 0, "thread");
    pthread_join(thread, NULL);
}

static atomic_int running;

static void *linger(void *unused)
{
    go_deep((void *)MIB);
    usleep(20000);
    running--;
    return unused;
}

static NOINLINE void unjoined_and_overlapping(void)
{
    for (int i = 0; i < 4 * WORKERS; i++) {
        pthread_t thread;
        running++;
        require(pthread_create(&thread, NULL, linger, NULL) == 0, "thread");
        usleep(400);
    }
    do
        usleep(200000);
    while (running > 0);
    checkpoint("idle");
}

static NOINLINE void locked_free_heap(void)
{
    static char *blocks[4096];
    require(mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0, "mlockall");
    for (int i = 0; i < 4096; i++)
        blocks[i] = memset(malloc(12 << 10), 1, 12 << 10);
    for (int i = 0; i < 4095; i++)
        free(blocks[i]);
    checkpoint("idle");
}

static NOINLINE void detached_segments(void)
{
    int ids[SEGMENTS];
    for (int i = 0; i < SEGMENTS; i++) {
        require((ids[i] = shmget(IPC_PRIVATE, 4 * MIB, 0600)) >= 0, "shmget");
        shmdt(memset(shmat(ids[i], NULL, 0), 1, 4 * MIB));
    }
    checkpoint("idle");
    for (int i = 0; i < SEGMENTS; i++)
        shmctl(ids[i], IPC_RMID, NULL);
}

static NOINLINE void deleted_log(void)
{
    static char line[1 << 20];
    int fd = open("/dev/shm", O_TMPFILE | O_WRONLY, 0600);
    for (int i = 0; i < 48; i++)
        require(write(fd, line, sizeof line) == sizeof line, "write");
    checkpoint("idle");
}

int main(int argc, char **argv)
{
#define WAY(name) \
    if (argc > 1 && !strcmp(argv[1], #name)) \
    name()
    WAY(mapped_memfd);
    WAY(memfd_pool);
    WAY(full_lock);
    WAY(joined_together);
    WAY(joined_after_going_deep);
    WAY(unjoined_and_overlapping);
    WAY(locked_free_heap);
    WAY(detached_segments);
    WAY(deleted_log);
    return 0;
}
