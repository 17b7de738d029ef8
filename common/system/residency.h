/* Which pages of a range are in RAM. */
#ifndef COMMON_SYSTEM_RESIDENCY_H
#define COMMON_SYSTEM_RESIDENCY_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct span {
    uint64_t start, end;
};

/* Replaces the contents of `runs`, an array of struct span, with the resident parts of the range,
 * lowest first. Uses PAGEMAP_SCAN, or on kernels before 6.7 (and where FRAGTRACE_NO_PAGEMAP_SCAN
 * is set, to test that) reads `pagemap`. Returns false if neither works. */
bool residency_read(int pagemap, struct span range, GArray *runs);

/* The same with the pages in swap. A page that the kernel is moving, as when it compacts memory,
 * shows as one of those for that moment, even in a stopped process. */
bool contents_read(int pagemap, struct span range, GArray *runs);

/* Appends the parts that are marked with MADV_GUARD_INSTALL. Linux 6.15 is the first to tell. */
void guards_read(int pagemap, struct span range, GArray *runs);

#endif
