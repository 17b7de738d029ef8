#include "common/system/limits.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Version 1 shows "no limit" as a number near 2^63. */
#define NO_CGROUP_LIMIT (UINT64_C(1) << 62)

static uint64_t from_kib(uint64_t kib)
{
    return kib != UNKNOWN ? kib * 1024 : UNKNOWN;
}

struct system_memory system_memory(void)
{
    g_autoptr(GString) info = read_file_at(AT_FDCWD, "/proc/meminfo");
    uint64_t ram = number_after(info, "MemTotal:"), swap = number_after(info, "SwapTotal:");
    return (struct system_memory){
        read_number_at(AT_FDCWD, "/proc/sys/vm/max_map_count", ""),
        read_number_at(AT_FDCWD, "/proc/sys/vm/overcommit_memory", ""),
        ram != UNKNOWN && swap != UNKNOWN ? from_kib(ram + swap) : UNKNOWN,
        from_kib(number_after(info, "CommitLimit:")),
        from_kib(number_after(info, "Committed_AS:")),
    };
}

static const struct cgroup_version {
    const char *marker; /* what precedes the group's path in /proc/PID/cgroup */
    const char *mount, *charge_file, *limit_file, *reclaimable_key;
} versions[] = {
    {":memory:", CGROUP_ROOT "/memory", "memory.usage_in_bytes", "memory.limit_in_bytes",
     "\ntotal_inactive_file "},
    {"0::", CGROUP_ROOT, "memory.current", "memory.max", "\ninactive_file "},
};

static uint64_t read_figure(const char *folder, const char *file, const char *key)
{
    g_autofree char *path = g_build_filename(folder, file, NULL);
    return read_number_at(AT_FDCWD, path, key);
}

/* In a container the mount may start part of the way down the path, so missing folders are passed
 * over. */
static struct cgroup_memory read_hierarchy(const struct cgroup_version *version, const char *group)
{
    struct cgroup_memory result = NO_CGROUP;
    g_autofree char *folder =
        g_strdup_printf("%s%.*s", version->mount, (int)strcspn(group, "\n"), group);
    for (; strlen(folder) >= strlen(version->mount); *strrchr(folder, '/') = '\0') {
        uint64_t limit = read_figure(folder, version->limit_file, "");
        limit = limit < NO_CGROUP_LIMIT ? limit : UNKNOWN;
        uint64_t charge = read_figure(folder, version->charge_file, "");
        if (result.charge_bytes == UNKNOWN || limit < result.limit_bytes)
            result = (struct cgroup_memory){charge, limit, result.available_bytes};
        if (limit == UNKNOWN || charge == UNKNOWN)
            continue;
        uint64_t reclaimable = read_figure(folder, "memory.stat", version->reclaimable_key);
        charge -= reclaimable != UNKNOWN ? MIN(reclaimable, charge) : 0;
        result.available_bytes = MIN(result.available_bytes, limit - MIN(charge, limit));
    }
    return result;
}

struct cgroup_memory cgroup_memory(int proc_folder)
{
    g_autoptr(GString) groups = read_file_at(proc_folder, "cgroup");
    for (size_t i = 0; groups != NULL && i < G_N_ELEMENTS(versions); i++) {
        const char *line = strstr(groups->str, versions[i].marker);
        if (line != NULL)
            return read_hierarchy(&versions[i], line + strlen(versions[i].marker));
    }
    return NO_CGROUP;
}

int64_t available_memory_bytes(void)
{
    uint64_t bytes = from_kib(read_number_at(AT_FDCWD, "/proc/meminfo", "MemAvailable:"));
    int self = open("/proc/self", O_PATH | O_CLOEXEC);
    uint64_t in_groups = cgroup_memory(self).available_bytes;
    close(self);
    return (int64_t)MIN(MIN(bytes, in_groups), INT64_MAX);
}
