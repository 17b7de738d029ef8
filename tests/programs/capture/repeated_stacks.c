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

enum { REPEATS = 3000, TURNS = 13, FIRST_PATH_BYTES = 1 << TURNS };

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
        pad_down_to(floor, 7001);
        pad_from_further_down(floor, 7002);
        if (i % 100 == 0)
            raise(SIGUSR1);
    }
    return NULL;
}

static NOINLINE void use_plugin(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    require(plugin != NULL, path);
    void (*run)(void) = (void (*)(void))dlsym(plugin, "run_plugin");
    for (int i = 0; i < REPEATS; i++)
        run();
    dlclose(plugin);
}

int main(int argc, char **argv)
{
    require(argc == 3, "usage");
    signal(SIGUSR1, on_signal);
    for (volatile int i = 0; i < 4; i++)
        use_plugin(argv[1 + i % 2]);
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
