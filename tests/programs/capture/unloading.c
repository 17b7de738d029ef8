/* One thread for each plugin loads it, leaks through it and unloads it, over and over. This file is
 * also the plugin. Usage: unloading PLUGIN... */
#include "scenarios/scenario.h"
#include <dlfcn.h>
#include <pthread.h>

enum { MAX_PLUGINS = 8, ROUNDS = 200 };

static void *volatile sink;

void allocate_in_plugin(void)
{
    sink = malloc(10);
}

static NOINLINE void leak_through_plugin(void *plugin)
{
    ((void (*)(void))dlsym(plugin, "allocate_in_plugin"))();
}

static void *cycle(void *path)
{
    for (int i = 0; i < ROUNDS; i++) {
        void *plugin = dlopen(path, RTLD_NOW);
        require(plugin != NULL, "dlopen");
        leak_through_plugin(plugin);
        dlclose(plugin);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[MAX_PLUGINS];
    for (int i = 1; i < argc && i < MAX_PLUGINS; i++)
        require(pthread_create(&threads[i], NULL, cycle, argv[i]) == 0, "pthread_create");
    for (int i = 1; i < argc && i < MAX_PLUGINS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
