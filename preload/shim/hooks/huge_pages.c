#include "preload/shim/hooks/huge_pages.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "preload/wire/arch/machine.h"
#include "preload/wire/sys.h"

enum { SIZE_SHIFT = 26, SIZE_MASK = 63 }; /* MAP_HUGE_2MB and the like */

/* 0 unless the file is made of huge pages. */
static size_t huge_page_of_file(long fd)
{
    struct statfs status = {0};
    SYS(fstatfs, fd, &status);
    return (uint32_t)status.f_type == HUGETLBFS_MAGIC ? (size_t)status.f_bsize : 0;
}

static size_t default_huge_page(void)
{
    static _Atomic size_t bytes;
    if (bytes == 0) {
        long fd = SYS(memfd_create, "", MFD_HUGETLB | MFD_CLOEXEC);
        size_t found = huge_page_of_file(fd);
        SYS(close, fd);
        bytes = found != 0 ? found : MACHINE_HUGE_PAGE_BYTES;
    }
    return bytes;
}

size_t mapped_bytes(uintptr_t address, size_t size, unsigned flags, int fd)
{
    unsigned shift = flags >> SIZE_SHIFT & SIZE_MASK;
    size_t page = 0;
    if (!(flags & MAP_ANONYMOUS) && address % MACHINE_HUGE_PAGE_BYTES == 0)
        page = huge_page_of_file(fd);
    else if (flags & MAP_HUGETLB)
        page = shift != 0 ? (size_t)1 << shift : default_huge_page();
    return page != 0 ? (size + page - 1) & ~(page - 1) : page_ceiling(size);
}
