// One thread loads a plugin whose constructor registers itself under the program's mutex, which
// the main thread holds during a job of 2 s. No deadlock: the main thread never calls dlopen.
// Attach during those 2 s.
// cflags: -rdynamic
// plugin: -DPLUGIN
// expect-exit: 0
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

void register_plugin(void);
#ifdef PLUGIN
__attribute__((constructor)) static void start(void)
{
    register_plugin();
}
#else
static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;

void register_plugin(void)
{
    pthread_mutex_lock(&registry);
    pthread_mutex_unlock(&registry);
}

static void *load(void *path)
{
    return dlopen(path, RTLD_NOW);
}

int main(void)
{
    pthread_t loader;
    void *handle;
    pthread_mutex_lock(&registry);
    pthread_create(&loader, NULL, load, "./plugin1.so");
    sleep(2);
    pthread_mutex_unlock(&registry);
    pthread_join(loader, &handle);
    puts(handle ? "ok" : "no plugin");
    return !handle;
}
#endif
