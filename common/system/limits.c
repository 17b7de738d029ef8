#include "common/system/limits.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/system/cgroup.h"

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

struct cgroup_memory cgroup_memory(int proc_folder)
{
    g_autoptr(Cgroup) cgroup = cgroup_open(proc_folder);
    if (cgroup == NULL)
        return NO_CGROUP;
    struct cgroup_limit limit = cgroup_read_limit(cgroup);
    return (struct cgroup_memory){limit.charge_bytes, limit.bytes, limit.room_bytes};
}

int64_t available_memory_bytes(void)
{
    uint64_t bytes = from_kib(read_number_at(AT_FDCWD, "/proc/meminfo", "MemAvailable:"));
    int self = open("/proc/self", O_PATH | O_CLOEXEC);
    uint64_t in_groups = cgroup_memory(self).available_bytes;
    close(self);
    return (int64_t)MIN(MIN(bytes, in_groups), INT64_MAX);
}
