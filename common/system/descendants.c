#include "common/system/descendants.h"

#include <fcntl.h>
#include <stdlib.h>

#include "common/system/proc.h"

enum { STAT_PARENT = 4 };

char *process_name(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/comm", pid);
    g_autoptr(GString) name = read_file_at(AT_FDCWD, path);
    return name != NULL ? g_strndup(name->str, name->len - 1) : NULL;
}

static bool is_listed(pid_t pid)
{
    static const char *const own[] = {"fragtrace", "fragtrace-recor", "signal-witness", NULL};
    g_autofree char *name = process_name(pid);
    return name != NULL && !g_strv_contains(own, name) && proc_start_time(pid) != UNKNOWN;
}

/* From a pid to a GArray of the pids of its children. Not every kernel has task/TID/children. */
static GHashTable *read_children(void)
{
    GHashTable *families = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *entry; processes != NULL && (entry = g_dir_read_name(processes)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry, NULL, 10);
        uint64_t parent = pid > 0 ? proc_stat_field(pid, STAT_PARENT) : UNKNOWN;
        if (parent == UNKNOWN)
            continue;
        GArray *children = g_hash_table_lookup(families, GINT_TO_POINTER((pid_t)parent));
        if (children == NULL) {
            children = g_array_new(FALSE, FALSE, sizeof pid);
            g_hash_table_insert(families, GINT_TO_POINTER((pid_t)parent), children);
        }
        g_array_append_val(children, pid);
    }
    return families;
}

/* A family is taken out of the table, so pids that were reused during the pass make no loop. */
static void add_children(GArray *found, GHashTable *families, pid_t pid, pid_t listed_parent)
{
    g_autoptr(GArray) children = NULL;
    if (!g_hash_table_steal_extended(families, GINT_TO_POINTER(pid), NULL, (void **)&children))
        return;
    for (guint i = 0; i < children->len; i++) {
        struct descendant child = {g_array_index(children, pid_t, i), listed_parent};
        if (is_listed(child.pid))
            g_array_append_val(found, child);
        else
            add_children(found, families, child.pid, listed_parent);
    }
}

GArray *descendants_of(pid_t root)
{
    g_autoptr(GHashTable) families = read_children();
    GArray *found = g_array_new(FALSE, FALSE, sizeof(struct descendant));
    add_children(found, families, root, root);
    for (guint i = 0; i < found->len; i++) {
        pid_t pid = g_array_index(found, struct descendant, i).pid;
        add_children(found, families, pid, pid);
    }
    return found;
}

char *descendants_left_out(pid_t root)
{
    g_autoptr(GArray) found = descendants_of(root);
    if (found->len == 0)
        return NULL;
    return g_strdup_printf("Process %d has %u %s, whose memory is left out. Add --tree to take the "
                           "whole service.",
                           root, found->len, found->len == 1 ? "descendant" : "descendants");
}
