/* A stand-in for a running service. It prints "ready", obeys lines on its input and answers each,
 * and at the end of input checks itself: it exits with 0 only if nothing has disturbed it.
 *
 *   service idle|busy|read|epoll_wait|nanosleep|vectors|coroutine
 */
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { OLD_BLOCKS = 100000, OLD_BYTES = 500, KEPT_ONE_IN = 8, SLOTS = 64, SLEEP_SECONDS = 3 };

static atomic_bool ending;
static int wakeup[2];
static void *old[OLD_BLOCKS], *volatile leaked;

static void *churn(void *seed_pointer)
{
    unsigned seed = (unsigned)(size_t)seed_pointer;
    unsigned char *blocks[SLOTS] = {0};
    for (unsigned round = 0; !ending; round++) {
        seed = seed * 1103515245 + 12345;
        unsigned slot = (seed >> 8) % SLOTS, size = 1 + (seed >> 16) % 3000;
        assert(blocks[slot] == NULL || blocks[slot][0] == slot);
        if (round % 3 != 0) {
            free(blocks[slot]);
            blocks[slot] = NULL;
        }
        blocks[slot] = realloc(blocks[slot], size);
        memset(blocks[slot], (int)slot, size);
        if (round % 16 == 0) {
            char *pages = mmap(NULL, 8192, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            pages[0] = 1;
            assert(munmap(pages, 8192) == 0);
        }
    }
    return NULL;
}

static void *wait_for_events(void *unused)
{
    struct epoll_event event = {.events = EPOLLIN};
    int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, wakeup[0], &event);
    assert(epoll_wait(poller, &event, 1, -1) == 1);
    return unused;
}

static void *read_a_byte(void *unused)
{
    char byte;
    errno = EDOM;
    assert(read(wakeup[0], &byte, 1) == 0 && errno == EDOM);
    return unused;
}

static void *sleep_once(void *unused)
{
    struct timespec before, after;
    clock_gettime(CLOCK_MONOTONIC, &before);
    assert(nanosleep(&(struct timespec){.tv_sec = SLEEP_SECONDS}, NULL) == 0);
    clock_gettime(CLOCK_MONOTONIC, &after);
    assert(after.tv_sec - before.tv_sec >= SLEEP_SECONDS);
    return unused;
}

/* Keeps values in vector registers and below the stack pointer, for as long as it runs. */
static void *hold_vectors(void *unused)
{
#ifdef __x86_64__
    static const long given[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    long found[8], below;
    if (!__builtin_cpu_supports("avx"))
        return unused;
    __asm__ volatile("vmovdqu (%2), %%ymm0; vmovdqu 32(%2), %%ymm1; movq $77, -120(%%rsp)\n"
                     "1: pause; cmpb $0, %3; je 1b\n"
                     "vmovdqu %%ymm0, (%1); vmovdqu %%ymm1, 32(%1); mov -120(%%rsp), %0"
                     : "=&r"(below)
                     : "r"(found), "r"(given), "m"(ending)
                     : "xmm0", "xmm1", "memory", "cc");
    assert(below == 77 && memcmp(given, found, sizeof given) == 0);
#elif defined __aarch64__
    long given[32], found[32] = {0}; /* the longest that a scalable vector can be */
    size_t size;
    for (int i = 0; i < 32; i++)
        given[i] = i + 1;
    if (!(getauxval(AT_HWCAP) & HWCAP_SVE))
        return unused;
    __asm__ volatile(".arch_extension sve\n ldr z0, [%2]; mov x7, #77\n"
                     "1: ldrb w9, %3; cbz w9, 1b\n"
                     "str z0, [%1]; rdvl %0, #1; sub x7, x7, #77; add %0, %0, x7"
                     : "=&r"(size)
                     : "r"(found), "r"(given), "Q"(ending)
                     : "v0", "x7", "x9", "memory");
    assert(size <= sizeof given && memcmp(given, found, size) == 0);
#endif
    return unused;
}

static __attribute__((noinline)) void bloat(void)
{
    for (int i = 0; i < OLD_BLOCKS; i++)
        old[i] = memset(malloc(OLD_BYTES), 1, OLD_BYTES);
    for (int i = 0; i < OLD_BLOCKS; i++)
        if (i % KEPT_ONE_IN != 0)
            free(old[i]);
}

static __attribute__((noinline)) void leak_later(void)
{
    for (int i = 0; i < 1000; i++)
        leaked = memset(malloc(5000), 2, 5000);
}

static void free_some_old(void)
{
    for (int i = 0; i < 1000 * KEPT_ONE_IN; i += KEPT_ONE_IN)
        free(i % 16 == 0 ? old[i] : realloc(old[i], 900));
}

static void *(*volatile copied_malloc)(size_t);
static void (*volatile copied_free)(void *);

/* A thread's cache is emptied with calls of free as it ends. */
static void *use_copies(void *unused)
{
    for (int i = 0; i < 100; i++) {
        copied_free(leaked = malloc(777));
        free(copied_malloc(777));
        copied_free(realloc(leaked = strdup("text"), 777));
    }
    assert(copied_free == free);
    return unused;
}

static void use_copies_on_thread(void)
{
    pthread_t thread;
    assert(pthread_create(&thread, NULL, use_copies, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void start_child(void)
{
    int status;
    if (fork() == 0) {
        leak_later();
        _exit(0);
    }
    assert(wait(&status) > 0 && status == 0 && system("exit 3") == 3 << 8);
}

static void toggle_library(void)
{
    static void *library;
    if (library != NULL)
        dlclose(library);
    library = library == NULL ? dlopen("libresolv.so.2", RTLD_NOW) : NULL;
}

static void *obey(void *unused)
{
    puts("ready");
    for (char line[32]; fgets(line, sizeof line, stdin) != NULL;) {
        if (strcmp(line, "bloat\n") == 0)
            bloat();
        else if (strcmp(line, "leak\n") == 0)
            leak_later();
        else if (strcmp(line, "free\n") == 0)
            free_some_old();
        else if (strcmp(line, "copies\n") == 0)
            use_copies_on_thread();
        else if (strcmp(line, "child\n") == 0)
            start_child();
        else if (strcmp(line, "library\n") == 0)
            toggle_library();
        printf("%p\n", (void *)malloc);
    }
    assert(feof(stdin));
    ending = 1;
    close(wakeup[1]);
    return unused;
}

static void obey_on_small_stack(void)
{
    static char stack[16 << 10];
    ucontext_t home, away;
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    away.uc_link = &home;
    makecontext(&away, (void (*)(void))obey, 0);
    swapcontext(&home, &away);
}

/* attach borrows the first thread that it can, so the work of interest is the first thread's. */
int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "idle";
    void *(*first)(void *) = strcmp(mode, "epoll_wait") == 0  ? wait_for_events
                             : strcmp(mode, "read") == 0      ? read_a_byte
                             : strcmp(mode, "nanosleep") == 0 ? sleep_once
                             : strcmp(mode, "vectors") == 0   ? hold_vectors
                             : strcmp(mode, "busy") == 0      ? churn
                                                              : NULL;
    pthread_t threads[4];
    int count = 0;
    sigset_t mask;
    copied_malloc = malloc;
    copied_free = free;
    setvbuf(stdout, NULL, _IOLBF, 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    assert(pipe(wakeup) == 0);
    for (; first == churn && count < 3; count++)
        pthread_create(&threads[count], NULL, churn, (void *)(size_t)(count + 1));
    if (first != NULL)
        pthread_create(&threads[count++], NULL, obey, NULL);
    if (strcmp(mode, "coroutine") == 0)
        obey_on_small_stack();
    else
        (first != NULL ? first : obey)(NULL);
    while (count > 0)
        pthread_join(threads[--count], NULL);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, SIGUSR1);
}
