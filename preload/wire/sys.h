/* System calls made directly. They leave errno alone, are no cancellation points, and bypass the
 * shim's own hooks. A failure returns the negated error number. */
#ifndef PRELOAD_WIRE_SYS_H
#define PRELOAD_WIRE_SYS_H

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <time.h>

#include "preload/wire/arch/cpu.h"
#include "preload/wire/compiler.h"

/* SYS(name, arguments...) takes one to six arguments. */
#define SYS(name, ...) SYS_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define SYS_PADDED(number, a, b, c, d, e, f, ...) \
    cpu_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

static inline bool sys_failed(long result)
{
    return (unsigned long)result >= (unsigned long)-4095;
}

/* Turns a result into libc's convention: this one does set errno. */
static inline long sys_to_libc(long result)
{
    if (!sys_failed(result))
        return result;
    errno = (int)-result;
    return -1;
}

static inline long sys_mmap(void *address, size_t size, int prot, int flags, int fd,
                            uint64_t offset)
{
    if (offset % cpu_page_bytes() != 0 || offset / CPU_MMAP_OFFSET_UNIT > (unsigned long)-1)
        return -EINVAL;
    return SYS_PADDED(CPU_SYS_MMAP, address, size, prot, flags, fd, offset / CPU_MMAP_OFFSET_UNIT,
                      0);
}

/* Zeroed private memory, or NULL. */
static inline void *sys_map_private(size_t size)
{
    long result = sys_mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return sys_failed(result) ? NULL : (void *)result;
}

static inline _Noreturn void sys_exit(int status)
{
    for (;;)
        SYS(exit_group, status);
}

static inline void sys_futex_wait(_Atomic uint32_t *word, uint32_t expected, long milliseconds)
{
    struct timespec timeout = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    SYS(futex, word, FUTEX_WAIT, expected, &timeout);
}

static inline void sys_futex_wake(_Atomic uint32_t *word, int count)
{
    SYS(futex, word, FUTEX_WAKE, count);
}

static inline int64_t sys_monotonic_ms(void)
{
    struct timespec now = {0};
    SYS(clock_gettime, CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The soft limit; UINT64_MAX where there is none. */
static inline uint64_t sys_limit(int resource)
{
    uint64_t limits[2] = {UINT64_MAX, UINT64_MAX};
    SYS(prlimit64, 0, resource, NULL, limits);
    return limits[0];
}

static inline uintptr_t page_floor(uintptr_t address)
{
    return address & ~(uintptr_t)(cpu_page_bytes() - 1);
}

static inline uintptr_t page_ceiling(uintptr_t address)
{
    return page_floor(address + cpu_page_bytes() - 1);
}

/* The kernel copies the signal set in before it rejects the invalid operation. */
static inline bool page_is_readable(uintptr_t address)
{
    return SYS(rt_sigprocmask, ~0, page_floor(address) + 8, NULL, 8) == -EINVAL;
}

#endif
