#include "analyzer/symbols/debuginfod.h"

#include <dlfcn.h>
#include <glib.h>
#include <stdbool.h>
#include <unistd.h>

#include "common/base/error.h"

typedef void *begin_function(void);
typedef int find_function(void *client, const unsigned char *build_id, int bytes, char **path);

static void *client;
static find_function *find_debuginfo;

/* The library brings in libcurl and a TLS stack, which would slow every start if it were linked.
 * The client lasts as long as the process, and so do its connections. */
static void start_client(void)
{
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
    begin_function *begin = library ? (begin_function *)dlsym(library, "debuginfod_begin") : NULL;
    find_debuginfo = begin ? (find_function *)dlsym(library, "debuginfod_find_debuginfo") : NULL;
    client = find_debuginfo ? begin() : NULL;
    if (client == NULL)
        print_warning("DEBUGINFOD_URLS is set, but libdebuginfod.so.1 cannot be loaded; install "
                      "libdebuginfod1");
}

char *debuginfod_fetch(const char *build_id)
{
    static bool started;
    const char *urls = g_getenv("DEBUGINFOD_URLS");
    if (urls == NULL || *urls == '\0')
        return NULL;
    if (!started)
        start_client();
    started = true;

    char *path = NULL;
    int fd = client ? find_debuginfo(client, (const unsigned char *)build_id, 0, &path) : -1;
    if (fd < 0)
        return NULL;
    close(fd);
    return path;
}
