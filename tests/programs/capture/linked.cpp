// A service for an allocator that is linked in: build it with -DJEMALLOC, -DTCMALLOC or -DMIMALLOC.
// -DPREFIX=je_ is for a jemalloc beside glibc's malloc, and -DSTANDARD_ONLY keeps to the standard
// functions. It answers each line with its pid and the allocator's own count of live bytes:
//   work    threads allocate in every way, and keep some blocks
//   free    frees those
//   fork    a child does one thread's work, answers with the count's rise, and exits
//   throw   has operator new fail
//   map     maps memory itself
//   busy    starts threads that allocate until the end
//   spin    answers, and then allocates without ever waiting, until SIGUSR1
#include "scenarios/scenario.h"
#include <atomic>
#include <malloc.h>
#include <new>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#ifndef PREFIX
#define PREFIX
#endif
#define JOIN(a, b) a##b
#define NAMED(prefix, name) JOIN(prefix, name)
#define OWN(name) NAMED(PREFIX, name)

extern "C" {
void *OWN(malloc)(size_t) noexcept;
void *OWN(calloc)(size_t, size_t) noexcept;
void *OWN(realloc)(void *, size_t) noexcept;
int OWN(posix_memalign)(void **, size_t, size_t) noexcept;
void OWN(free)(void *) noexcept;
void *OWN(mallocx)(size_t, int);
void *OWN(rallocx)(void *, size_t, int);
void OWN(sdallocx)(void *, size_t, int);
int OWN(mallctl)(const char *, void *, size_t *, void *, size_t);
void *tc_malloc(size_t);
void tc_free_sized(void *, size_t);
int MallocExtension_GetNumericProperty(const char *, size_t *);
void *mi_zalloc(size_t);
void mi_free_size(void *, size_t);
size_t mimalloc_live_bytes(void);
}

enum { THREADS = 3, ROUNDS = 500, KINDS = 8 };

static void *kept[THREADS][ROUNDS][KINDS];
static void *volatile sink;
static std::atomic<bool> ending;

static size_t live_bytes()
{
    size_t bytes = 0;
#if defined JEMALLOC
    size_t epoch = 1, size = sizeof bytes;
    OWN(mallctl)("thread.tcache.flush", NULL, NULL, NULL, 0);
    OWN(mallctl)("epoch", NULL, NULL, &epoch, sizeof epoch);
    require(OWN(mallctl)("stats.allocated", &bytes, &size, NULL, 0) == 0, "stats.allocated");
#elif defined TCMALLOC
    MallocExtension_GetNumericProperty("generic.current_allocated_bytes", &bytes);
#elif defined MIMALLOC
    bytes = mimalloc_live_bytes();
#endif
    return bytes;
}

static inline void *own_block(size_t size)
{
#if defined STANDARD_ONLY
    return OWN(malloc)(size);
#elif defined JEMALLOC
    return OWN(rallocx)(OWN(mallocx)(8, 0), size, 0);
#elif defined TCMALLOC
    return tc_malloc(size);
#else
    return mi_zalloc(size);
#endif
}

static inline void free_own_block(void *block, size_t size)
{
#if defined STANDARD_ONLY
    (void)size;
    OWN(free)(block);
#elif defined JEMALLOC
    OWN(sdallocx)(block, size, 0);
#elif defined TCMALLOC
    tc_free_sized(block, size);
#else
    mi_free_size(block, size);
#endif
}

static size_t size_in(int round)
{
    return 16 * (size_t)(round + 1);
}

static NOINLINE void leak_in_every_way(void **blocks, size_t size)
{
    blocks[0] = OWN(malloc)(size);
    blocks[1] = OWN(calloc)(size, 1);
    blocks[2] = OWN(realloc)(OWN(malloc)(8), size);
    require(OWN(posix_memalign)(&blocks[3], sizeof(void *), size) == 0, "posix_memalign");
    blocks[4] = own_block(size);
    blocks[5] = operator new(size);
    blocks[6] = operator new[](size, std::nothrow);
    blocks[7] = operator new(size, std::align_val_t(8));
}

static void release(void **blocks, size_t size)
{
    for (int i = 0; i < 4; i++)
        OWN(free)(blocks[i]);
    free_own_block(blocks[4], size);
    operator delete(blocks[5], size);
    operator delete[](blocks[6]);
    operator delete(blocks[7], std::align_val_t(8));
}

static void churn(size_t size)
{
    void *blocks[KINDS];
    leak_in_every_way(blocks, size);
    release(blocks, size);
}

static void *work(void *rounds)
{
    for (int round = 0; round < ROUNDS; round++) {
        churn(size_in(round));
        leak_in_every_way(((void *(*)[KINDS])rounds)[round], size_in(round));
    }
    return NULL;
}

static void work_in_threads()
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, kept[i]);
    for (pthread_t thread : threads)
        pthread_join(thread, NULL);
}

static void free_kept()
{
    for (auto &rounds : kept)
        for (int round = 0; round < ROUNDS; round++)
            release(rounds[round], size_in(round));
}

static void *stay_busy(void *)
{
    for (int round = 0; !ending; round++)
        churn(size_in(round % ROUNDS));
    return NULL;
}

static void answer(size_t figure)
{
    char line[64];
    int length = snprintf(line, sizeof line, "%d %zu\n", getpid(), figure);
    require(write(STDOUT_FILENO, line, length) == length, "write");
}

static void work_in_child()
{
    int status;
    if (fork() != 0) {
        require(wait(&status) > 0 && status == 0, "the child");
        return;
    }
    size_t before = live_bytes();
    work(kept[0]);
    answer(live_bytes() - before);
    _exit(0);
}

static void fail_to_allocate()
{
    static volatile size_t too_much = (size_t)1 << 62;
    try {
        sink = operator new(too_much);
        require(false, "operator new");
    } catch (const std::bad_alloc &) {
    }
}

static NOINLINE void map_for_itself()
{
    memset(mmap(NULL, 8 * MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0), 1, 8 * MIB);
}

int main()
{
    pthread_t busy[THREADS];
    int busy_count = 0;
    signal(SIGUSR1, [](int) { ending = true; });
    work_in_threads();
    free_kept();
    live_bytes();
    require(write(STDOUT_FILENO, "ready\n", 6) == 6, "write");
    for (char line[16] = ""; read(STDIN_FILENO, line, sizeof line) > 0;) {
        if (strncmp(line, "fork", 4) == 0) {
            work_in_child();
            continue;
        }
        if (strncmp(line, "work", 4) == 0)
            work_in_threads();
        else if (strncmp(line, "free", 4) == 0)
            free_kept();
        else if (strncmp(line, "throw", 5) == 0)
            fail_to_allocate();
        else if (strncmp(line, "map", 3) == 0)
            map_for_itself();
        while (strncmp(line, "busy", 4) == 0 && busy_count < THREADS)
            pthread_create(&busy[busy_count++], NULL, stay_busy, NULL);
        answer(live_bytes());
        if (strncmp(line, "spin", 4) == 0)
            stay_busy(NULL);
    }
    ending = true;
    while (busy_count > 0)
        pthread_join(busy[--busy_count], NULL);
    return 0;
}
