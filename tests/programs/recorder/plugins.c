/* plugins FOLDER COUNT [close]: loads FOLDER/0.so and so on, and calls each. With `close`, every
 * other one is unloaded once the next is in, which leaves gaps for later ones. Built with -DPLUGIN
 * it is such a plugin. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef PLUGIN
void *leak_in_plugin(size_t size)
{
    return malloc(size);
}
#else
int main(int argc, char **argv)
{
    void *last = NULL;
    for (int i = 0; i < atoi(argv[2]); i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%d.so", argv[1], i);
        void *plugin = dlopen(path, RTLD_NOW);
        if (plugin == NULL)
            return 1;
        ((void *(*)(size_t))dlsym(plugin, "leak_in_plugin"))(1000 + (size_t)i);
        if (argc > 3 && i % 2 == 1)
            dlclose(last);
        last = plugin;
    }
    return 0;
}
#endif
