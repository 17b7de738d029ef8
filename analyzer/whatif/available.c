#include "analyzer/whatif/available.h"

#include <glib.h>
#include <string.h>

static const struct hierarchy {
    const char *marker; /* what precedes the group's path in /proc/self/cgroup */
    const char *root, *limit, *charge, *reclaimable;
} hierarchies[] = {
    {"0::", "/sys/fs/cgroup", "memory.max", "memory.current", "\ninactive_file "},
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "\ntotal_inactive_file "},
};

/* The number after `key` in a file, or -1. */
static int64_t number_in(const char *folder, const char *name, const char *key)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *text = NULL;
    const char *found = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, key) : NULL;
    if (found == NULL)
        return -1;
    char *end;
    int64_t number = g_ascii_strtoll(found + strlen(key), &end, 10);
    return end == found + strlen(key) ? -1 : number;
}

static int64_t cgroup_room(const struct hierarchy *hierarchy, const char *memberships)
{
    int64_t room = INT64_MAX;
    const char *group = strstr(memberships, hierarchy->marker);
    if (group == NULL)
        return room;
    group += strlen(hierarchy->marker);
    g_autofree char *folder =
        g_strdup_printf("%s%.*s", hierarchy->root, (int)strcspn(group, "\n"), group);
    for (; strlen(folder) >= strlen(hierarchy->root); *strrchr(folder, '/') = '\0') {
        int64_t limit = number_in(folder, hierarchy->limit, "");
        int64_t charge = number_in(folder, hierarchy->charge, "");
        int64_t reclaimable = number_in(folder, "memory.stat", hierarchy->reclaimable);
        if (limit >= 0 && charge >= 0)
            room = MIN(room, limit - CLAMP(charge - MAX(reclaimable, 0), 0, limit));
    }
    return room;
}

int64_t available_memory_bytes(void)
{
    int64_t kib = number_in("/proc", "meminfo", "MemAvailable:");
    int64_t room = kib >= 0 ? kib * 1024 : INT64_MAX;
    g_autofree char *memberships = NULL;
    if (g_file_get_contents("/proc/self/cgroup", &memberships, NULL, NULL)) {
        for (size_t i = 0; i < G_N_ELEMENTS(hierarchies); i++) {
            int64_t group_room = cgroup_room(&hierarchies[i], memberships);
            room = MIN(room, group_room);
        }
    }
    return room;
}
