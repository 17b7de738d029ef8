/* <sys/syscall.h>, with the calls that Debian 11's lacks. They have one number on every CPU. */
#ifndef COMMON_SYSTEM_CALL_NUMBERS_H
#define COMMON_SYSTEM_CALL_NUMBERS_H

#include <sys/syscall.h>

#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

#endif
