#include "common/system/mapped_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

static int open_if_same(int folder, const char *name, uint64_t inode)
{
    struct stat status;
    if (fstatat(folder, name, &status, 0) != 0 || !S_ISREG(status.st_mode) ||
        status.st_ino != inode)
        return -1;
    return openat(folder, name, O_RDONLY | O_CLOEXEC);
}

/* A deleted file, or a memfd, may still be one of the process's descriptors. */
static int open_among_descriptors(const struct proc *proc, uint64_t inode)
{
    int folder = openat(proc->folder, "fd", O_RDONLY | O_CLOEXEC), fd = -1;
    DIR *entries = folder >= 0 ? fdopendir(folder) : NULL;
    if (entries == NULL)
        return -1;
    for (const struct dirent *entry; fd < 0 && (entry = readdir(entries)) != NULL;)
        fd = open_if_same(folder, entry->d_name, inode);
    closedir(entries);
    return fd;
}

int region_open_file(const struct proc *proc, const struct region *region)
{
    if (region->inode == 0)
        return -1;
    g_autofree char *in_root = g_strconcat("root", region->path, NULL);
    g_autofree char *by_range =
        g_strdup_printf("map_files/%" PRIx64 "-%" PRIx64, region->start, region->end);
    int fd = open_if_same(AT_FDCWD, region->path, region->inode);
    if (fd < 0)
        fd = open_if_same(proc->folder, in_root, region->inode);
    if (fd < 0)
        fd = openat(proc->folder, by_range, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        fd = open_if_same(proc->folder, "exe", region->inode);
    if (fd < 0)
        fd = open_among_descriptors(proc, region->inode);
    /* Some layered file systems show other inode numbers in the map than through stat. */
    if (fd < 0 && !g_str_has_suffix(region->path, DELETED_SUFFIX))
        fd = openat(proc->folder, in_root, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd;
}
