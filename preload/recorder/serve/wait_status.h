/* How a process ended, for a recorder that is not its parent. */
#ifndef PRELOAD_RECORDER_SERVE_WAIT_STATUS_H
#define PRELOAD_RECORDER_SERVE_WAIT_STATUS_H

#include <sys/types.h>

/* The status as wait() gives it, or -1. Before Linux 6.15 it is lost once the parent has reaped the
 * process. */
int wait_status_of(int pidfd, pid_t proc_number);

#endif
