/* Every system call that the shim makes, by its name on a 64-bit system. All are in systemd's
 * @system-service. A new one can get a program killed by its seccomp filter, so add one only where
 * nothing here will do. tests/capture/test_footprint.py holds the code to these lists. */
#ifndef PRELOAD_WIRE_SYSTEM_CALLS_H
#define PRELOAD_WIRE_SYSTEM_CALLS_H

/* clang-format off */

/* In any process, on the shim's own account: to start, to join a recording and to record. */
#define SHIM_OWN_CALLS(X) \
    X(clock_gettime) X(close) X(connect) X(exit_group) X(futex) X(getcwd) X(geteuid) X(getpid) \
    X(getrusage) X(getsockopt) X(gettid) X(madvise) X(mmap) X(mprotect) X(mremap) X(munmap) \
    X(openat) X(ppoll) X(prctl) X(pread64) X(prlimit64) X(pwrite64) X(readlinkat) X(recvfrom) \
    X(recvmsg) X(rt_sigaction) X(rt_sigprocmask) X(sendmsg) X(sendto) X(set_tid_address) \
    X(setsockopt) X(socket) X(statx) X(tgkill) X(writev)

/* Beside a call of the program's that is rare: an exec, mlockall, shmat, a mapping of huge pages
 * or one that fails. */
#define SHIM_OCCASIONAL_CALLS(X) \
    X(faccessat) X(fgetxattr) X(fstatfs) X(getegid) X(getgid) X(getuid) X(memfd_create) X(msync) \
    X(munlock) X(munlockall) X(read) X(shmctl)

/* For the program, which asked for the same or, with mlockall, for the like. */
#define SHIM_FORWARDED_CALLS(X) \
    X(brk) X(execve) X(execveat) X(mlock) X(mlock2) X(mlockall) X(shmat) X(shmdt)

/* Only under a bare LD_PRELOAD, to start a recorder. */
#define SHIM_LAUNCHING_CALLS(X) \
    X(bind) X(clone) X(close_range) X(dup3) X(fcntl) X(getrandom) X(listen) X(setsid) X(wait4)

/* Not the shim's, but those of a thread that `attach` or `trim` borrows: to return from a call, in
 * an allocator, and in dlopen. */
#define BORROWED_CALLS(X) X(getpid) X(rt_sigreturn)
#define ALLOCATOR_CALLS(X) \
    X(brk) X(clock_gettime) X(futex) X(madvise) X(mmap) X(mprotect) X(munmap) X(sched_yield)
#define DLOPEN_CALLS(X) X(fstat) X(getrandom) X(newfstatat) X(read) X(sched_getaffinity)

/* A process is not attached to if its seccomp filter would kill it for one of these. */
#define ATTACH_CALLS(X) \
    BORROWED_CALLS(X) ALLOCATOR_CALLS(X) DLOPEN_CALLS(X) SHIM_OWN_CALLS(X) SHIM_OCCASIONAL_CALLS(X)

/* clang-format on */

#endif
