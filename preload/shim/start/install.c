/* Works out where the shim's companions are from the path that it was loaded by. */
#include "preload/shim/start/startup.h"
#include "preload/wire/sys.h"
#include "preload/wire/tree.h"

static void append(char *path, const char *text, size_t length)
{
    size_t used = strlen(path);
    if (used + length < PATH_MAX) {
        memcpy(path + used, text, length);
        path[used + length] = '\0';
    }
}

static void cut_last_name(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash != NULL)
        *slash = '\0';
}

static void in_folder(char *path, const char *folder, const char *name)
{
    append(path, folder, strlen(folder));
    append(path, "/", 1);
    append(path, name, strlen(name));
}

/* The user may have preloaded a symbolic link to the shim. */
static void follow_links(char *path)
{
    static char target[PATH_MAX];
    for (int hops = 0; hops < 8; hops++) {
        long length = SYS(readlinkat, AT_FDCWD, path, target, sizeof target);
        if (length <= 0)
            return;
        if (target[0] == '/') {
            path[0] = '\0';
        } else {
            cut_last_name(path);
            append(path, "/", 1);
        }
        append(path, target, (size_t)length);
    }
}

void install_locate(struct install *install, const char *shim_path)
{
    static char loaded[PATH_MAX], folder[PATH_MAX];
    if (shim_path[0] != '/' && SYS(getcwd, loaded, sizeof loaded) > 0)
        append(loaded, "/", 1);
    append(loaded, shim_path, strlen(shim_path));
    append(folder, loaded, strlen(loaded));
    follow_links(folder);
    cut_last_name(folder);
    if (sizeof(void *) == 4)
        cut_last_name(folder);
    in_folder(install->recorder, folder, RECORDER_PATH);
    in_folder(install->shim64, folder, SHIM64_PATH);
    in_folder(install->shim32, folder, SHIM32_PATH);

    /* A link may be there because the real path cannot go into LD_PRELOAD. */
    char *own = sizeof(void *) == 4 ? install->shim32 : install->shim64;
    if (!preloadable(own))
        memcpy(own, loaded, PATH_MAX);
}
