#include "preload/recorder/serve/wait_status.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/system/proc.h"

/* From linux/pidfd.h, which may be older than the running kernel. */
struct process_info {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t exit_code;
};

#define INFO_REQUEST _IOWR(0xff, 11, struct process_info)
enum { INFO_EXIT = 1 << 3, STAT_EXIT_CODE = 52 };

/* /proc has the status until the process is reaped, and the pidfd from then on. */
int wait_status_of(int pidfd, pid_t proc_number)
{
    uint64_t status = proc_stat_field(proc_number, STAT_EXIT_CODE);
    struct process_info info = {.mask = INFO_EXIT};
    if (ioctl(pidfd, INFO_REQUEST, &info) == 0 && (info.mask & INFO_EXIT))
        return info.exit_code;
    /* /proc shows 0 to another user, who may not signal the process either. */
    bool trusted = syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0) == 0;
    return trusted && status <= UINT16_MAX ? (int)status : -1;
}
