/* Allocates again and again from stacks that are easy to confuse, in threads busy enough for their
 * stacks to be cached. Each block's size tells its route. With -DPLUGIN=N this file is a plugin.
 * Usage: repeated_stacks PLUGIN1 PLUGIN2 */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/wait.h>

enum { REPEATS = 3000, LOADS = 4, TURNS = 13, FIRST_PATH_BYTES = 1 << TURNS };

static void *volatile sink;

static NOINLINE void allocate(size_t size)
{
    sink = malloc(size);
    free(sink);
}

#ifdef PLUGIN

#if PLUGIN == 1
#define IN_PLUGIN in_plugin1
#else
#define IN_PLUGIN in_plugin2
#endif

static NOINLINE void IN_PLUGIN(void)
{
    allocate(7100 + PLUGIN);
}

void run_plugin(void)
{
    IN_PLUGIN();
}

#else

/* All paths have their frames at the same addresses, and there are more than a cache holds. */
static void turn_left(unsigned path, int turns), turn_right(unsigned path, int turns);
static void (*volatile const turn[])(unsigned, int) = {turn_left, turn_right};

static NOINLINE void turn_left(unsigned path, int turns)
{
    turns < TURNS ? turn[path >> turns & 1](path, turns + 1) : allocate(FIRST_PATH_BYTES + path);
}

static NOINLINE void turn_right(unsigned path, int turns)
{
    turns < TURNS ? turn[path >> turns & 1](path, turns + 1) : allocate(FIRST_PATH_BYTES + path);
}

/* Both routes put the last frames at the same address, with stale return addresses above them. */
static NOINLINE void pad_down_to(uintptr_t floor, size_t size)
{
    sink = alloca((uintptr_t)__builtin_frame_address(0) - floor);
    allocate(size);
}

static NOINLINE void pad_from_further_down(uintptr_t floor, size_t size)
{
    char untouched[256];
    sink = untouched;
    pad_down_to(floor, size);
}

static void (*volatile const pad[])(uintptr_t, size_t) = {pad_down_to, pad_from_further_down};

static NOINLINE void on_signal(int number)
{
    (void)number, allocate(7003);
}

static NOINLINE void *take_routes(void *first_path)
{
    uintptr_t floor = (uintptr_t)__builtin_frame_address(0) - 8192;
    for (unsigned i = 0; i < REPEATS; i++) {
        unsigned path = (i + (uintptr_t)first_path) % 64;
        turn[path & 1](path, 1);
        for (volatile int route = 0; route < 2; route++)
            pad[route](floor, 7001 + route);
        if (i % 100 == 0)
            raise(SIGUSR1);
    }
    return NULL;
}

static pthread_barrier_t handover;
static void (*volatile run_loaded)(void);

static void *load_in_turn(void *paths)
{
    for (int i = 0; i < LOADS; i++) {
        void *plugin = dlopen(((char **)paths)[i % 2], RTLD_NOW);
        require(plugin != NULL, "dlopen");
        run_loaded = (void (*)(void))dlsym(plugin, "run_plugin");
        pthread_barrier_wait(&handover);
        pthread_barrier_wait(&handover);
        dlclose(plugin);
    }
    return NULL;
}

/* Another thread swaps them, so that this one has the same return addresses throughout. */
static NOINLINE void use_plugins(char **paths)
{
    pthread_t loader;
    pthread_barrier_init(&handover, NULL, 2);
    pthread_create(&loader, NULL, load_in_turn, paths);
    for (volatile int i = 0; i < LOADS; i++) {
        pthread_barrier_wait(&handover);
        for (int repeat = 0; repeat < REPEATS; repeat++)
            run_loaded();
        pthread_barrier_wait(&handover);
    }
    pthread_join(loader, NULL);
}

int main(int argc, char **argv)
{
    require(argc == 3, "usage");
    signal(SIGUSR1, on_signal);
    use_plugins(argv + 1);
    for (volatile unsigned i = 0; i < 3 << TURNS; i++)
        turn[i / 3 & 1](i / 3, 1);
    take_routes(NULL);
    if (fork() == 0) {
        take_routes((void *)7);
        return 0;
    }
    wait(NULL);
    for (uintptr_t i = 1; i <= 2; i++) { /* the second takes over the first's ring and stack */
        pthread_t thread;
        pthread_create(&thread, NULL, take_routes, (void *)i);
        pthread_join(thread, NULL);
    }
    return 0;
}

#endif
