/* The kernel rounds a mapping of hugetlb pages up to whole huge pages, without saying so. */
#ifndef PRELOAD_SHIM_HOOKS_HUGE_PAGES_H
#define PRELOAD_SHIM_HOOKS_HUGE_PAGES_H

#include <stddef.h>
#include <stdint.h>

/* The true length of the mapping that mmap has just made at `address`. */
size_t mapped_bytes(uintptr_t address, size_t size, unsigned flags, int fd);

#endif
