/* Programs that come close to a mechanism, or have it in another form. The first argument picks. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/resource.h>

static void *volatile sink;
static sem_t done;

#define FIELD(name) \
    static NOINLINE void name(void) \
    { \
        sink = memset(malloc(1000), 1, 1000); \
    }
FIELD(read_name)
FIELD(read_street)
FIELD(read_town)
FIELD(read_country)
FIELD(read_phone)
FIELD(read_email)

static NOINLINE void load_customer(void)
{
    read_name();
    read_street();
    read_town();
    read_country();
    read_phone();
    read_email();
}

static NOINLINE void many_sites(void)
{
    for (int i = 0; i < 5000; i++)
        load_customer();
}

static NOINLINE void tiny_blocks(void)
{
    for (int i = 0; i < 1000000; i++)
        sink = malloc(4);
}

static void killed_at_rest(void)
{
    many_sites();
    sleep(2);
    raise(SIGKILL);
}

static void start(int count, void *(*work)(void *))
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, MIB / 4);
    for (int i = 0; i < count; i++) {
        require(pthread_create(&thread, &attributes, work, NULL) == 0, "pthread_create");
        sem_wait(&done);
    }
}

static void *fill_and_free(void *unused)
{
    void *volatile blocks[1000];
    for (int i = 0; i < 1000; i++)
        blocks[i] = memset(malloc(10000), 1, 10000);
    for (int i = 0; i < 1000; i++)
        free(blocks[i]);
    sem_post(&done);
    pause();
    return unused;
}

static void own_threshold(void)
{
    mallopt(M_TRIM_THRESHOLD, 100 << 20);
    start(3, fill_and_free);
}

static void *take_an_arena(void *unused)
{
    sink = malloc(100);
    sem_post(&done);
    pause();
    return unused;
}

static void reserved_arenas(void)
{
    mallopt(M_ARENA_TEST, 16);
    setrlimit(RLIMIT_AS, &(struct rlimit){900 * MIB, 900 * MIB});
    start(8, take_an_arena);
    sink = malloc(500 * MIB);
    print_figure("failed", sink == NULL);
}

static int compare(const void *left, const void *right)
{
    (void)right;
    tiny_blocks();
    return *(const char *)left;
}

static NOINLINE void under_a_library(void)
{
    static char items[2];
    qsort(items, 2, 1, compare);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"many_sites", many_sites},           {"killed_at_rest", killed_at_rest},
        {"own_threshold", own_threshold},     {"reserved_arenas", reserved_arenas},
        {"under_a_library", under_a_library},
    };
    sem_init(&done, 0, 0);
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
        if (argc > 1 && strcmp(argv[1], modes[i].name) == 0)
            modes[i].run();
    checkpoint("idle");
    return 0;
}
