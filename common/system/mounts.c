#include "common/system/mounts.h"

#include <fcntl.h>
#include <string.h>

#include "common/system/proc.h"

static void clear_mount(void *pointer)
{
    struct mount *mount = pointer;
    g_free(mount->root);
    g_free(mount->point);
    g_free(mount->type);
    g_free(mount->options);
}

/* A line is "ID PARENT DEVICE ROOT POINT FLAGS [TAG...] - TYPE SOURCE OPTIONS". */
static void add_mount(GArray *mounts, const char *line, const char *type)
{
    enum { ROOT = 3, POINT };
    enum { TYPE, SOURCE, OPTIONS };
    const char *dash = strstr(line, " - ");
    if (dash == NULL || !g_str_has_prefix(dash + 3, type))
        return;
    g_auto(GStrv) before = g_strsplit(line, " ", 0), after = g_strsplit(dash + 3, " ", 0);
    if (g_strv_length(before) <= POINT || g_strv_length(after) <= OPTIONS)
        return;
    struct mount mount = {g_strcompress(before[ROOT]), g_strcompress(before[POINT]),
                          g_strdup(after[TYPE]), g_strdup(after[OPTIONS])};
    g_array_append_val(mounts, mount);
}

GArray *mounts_read(int proc_folder, const char *type)
{
    GArray *mounts = g_array_new(FALSE, FALSE, sizeof(struct mount));
    g_array_set_clear_func(mounts, clear_mount);
    g_autoptr(GString) text = read_file_at(proc_folder, "mountinfo");
    g_auto(GStrv) lines = g_strsplit(text != NULL ? text->str : "", "\n", 0);
    for (guint i = g_strv_length(lines); i-- > 0;)
        add_mount(mounts, lines[i], type);
    return mounts;
}

int open_folder_of_process(int proc_folder, const char *path)
{
    g_autofree char *through_root = g_strconcat("root", path, NULL);
    return openat(proc_folder, through_root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}
