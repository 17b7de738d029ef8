#include "common/system/limits.h"

#include <fcntl.h>
#include <string.h>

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

struct cgroup_version {
    const char *controllers, *mount, *charge_file, *limit_file;
};

static uint64_t read_figure(const GString *folder, const char *file)
{
    g_autofree char *path = g_build_filename(folder->str, file, NULL);
    return read_number_at(AT_FDCWD, path, "");
}

/* In a container the mount may start part of the way down the path, so missing folders are passed
 * over. */
static struct cgroup_memory read_hierarchy(const struct cgroup_version *version, const char *group)
{
    struct cgroup_memory result = {UNKNOWN, UNKNOWN};
    g_autoptr(GString) folder = g_string_new(version->mount);
    g_string_append_len(folder, group, (gssize)strcspn(group, "\n"));
    for (;;) {
        uint64_t limit = read_figure(folder, version->limit_file);
        limit = limit < NO_CGROUP_LIMIT ? limit : UNKNOWN;
        if (result.charge_bytes == UNKNOWN || limit < result.limit_bytes)
            result = (struct cgroup_memory){read_figure(folder, version->charge_file), limit};
        if (folder->len <= strlen(version->mount))
            return result;
        g_string_truncate(folder, (gsize)(strrchr(folder->str, '/') - folder->str));
    }
}

struct cgroup_memory cgroup_memory(const struct proc *proc)
{
    static const struct cgroup_version versions[] = {
        {":memory:", CGROUP_ROOT "/memory", "memory.usage_in_bytes", "memory.limit_in_bytes"},
        {"0::", CGROUP_ROOT, "memory.current", "memory.max"},
    };
    g_autoptr(GString) groups = read_file_at(proc->folder, "cgroup");
    for (size_t i = 0; groups != NULL && i < G_N_ELEMENTS(versions); i++) {
        const char *line = strstr(groups->str, versions[i].controllers);
        if (line != NULL)
            return read_hierarchy(&versions[i], line + strlen(versions[i].controllers));
    }
    return (struct cgroup_memory){UNKNOWN, UNKNOWN};
}
