/* The pointers that a process has left with the kernel, to be given back with an event. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/scan/scan.h"

/* Takes the hexadecimal number that follows `key`, and then `before`, wherever they are. */
static void add_pointers(GArray *pointers, const GString *text, const char *key, char before,
                         const char *holder)
{
    for (const char *at = text != NULL ? text->str : "";
         (at = strstr(at, key)) != NULL && (at = strchr(at, before)) != NULL; at++) {
        struct scan_pointer pointer = {g_ascii_strtoull(at + 1, NULL, 16), TRACE_HOLDER_KERNEL,
                                       holder};
        g_array_append_val(pointers, pointer);
    }
}

static bool is_epoll(int descriptors, const char *name)
{
    static const char wanted[] = "anon_inode:[eventpoll]";
    char target[sizeof wanted] = "";
    return readlinkat(descriptors, name, target, sizeof target - 1) > 0 &&
           strcmp(target, wanted) == 0;
}

GArray *scan_kernel_pointers(const struct proc *proc)
{
    GArray *pointers = g_array_new(FALSE, FALSE, sizeof(struct scan_pointer));
    g_autoptr(GString) timers = read_file_at(proc->folder, "timers");
    add_pointers(pointers, timers, "signal:", '/', "a timer");
    int descriptors = openat(proc->folder, "fd", O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    DIR *list = descriptors >= 0 ? fdopendir(descriptors) : NULL;
    if (list == NULL)
        return pointers;
    for (const struct dirent *entry; (entry = readdir(list)) != NULL;) {
        if (!is_epoll(descriptors, entry->d_name))
            continue;
        g_autofree char *path = g_strconcat("fdinfo/", entry->d_name, NULL);
        g_autoptr(GString) entries = read_file_at(proc->folder, path);
        add_pointers(pointers, entries, " data:", ':', "an epoll instance");
    }
    closedir(list);
    return pointers;
}
