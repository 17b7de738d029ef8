#include "common/base/install.h"

#include "common/base/error.h"

char *installed_path(const char *relative_path, GError **error)
{
    g_autofree char *executable = g_file_read_link("/proc/self/exe", NULL);
    if (executable == NULL) {
        fail(error, "cannot read /proc/self/exe to find fragtrace's other files; mount /proc");
        return NULL;
    }

    g_autofree char *bin = g_path_get_dirname(executable);
    g_autofree char *prefix = g_path_get_dirname(bin);
    g_autofree char *path = g_build_filename(prefix, relative_path, NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        fail(error, "%s is missing; install fragtrace again, keeping bin/ and lib/ together", path);
        return NULL;
    }
    return g_steal_pointer(&path);
}
