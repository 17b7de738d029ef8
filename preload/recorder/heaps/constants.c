#include "preload/recorder/heaps/constants.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/system/mapped_file.h"

enum { IDENTITY_BYTES = 1024 }; /* of a module's start, which holds its build id */

const struct region *constants_at(const struct map *map, uint64_t address)
{
    const struct region *region = map_find(map, address);
    uint32_t telling = TRACE_REGION_FILE | TRACE_REGION_WRITE | TRACE_REGION_SHARED;
    return region != NULL && (region->flags & telling) == TRACE_REGION_FILE ? region : NULL;
}

static int open_dumped_file(const struct constants *constants, const struct region *region)
{
    uint8_t dumped[IDENTITY_BYTES], stored[IDENTITY_BYTES];
    struct stat status;
    while (region > constants->map->regions && region[-1].inode == region->inode)
        region--;
    if (stat(region->path, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    int fd = open(region->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || (memory_read(constants->memory, region->start, dumped, sizeof dumped) &&
                   read(fd, stored, sizeof stored) == sizeof stored &&
                   memcmp(dumped, stored, sizeof stored) == 0))
        return fd;
    close(fd);
    return -1;
}

int constants_file(struct constants *constants, const struct region *region)
{
    void *key = GSIZE_TO_POINTER(region->inode), *known;
    if (g_hash_table_lookup_extended(constants->files, key, NULL, &known))
        return GPOINTER_TO_INT(known);
    int fd = constants->proc != NULL ? region_open_file(constants->proc, region)
                                     : open_dumped_file(constants, region);
    g_hash_table_insert(constants->files, key, GINT_TO_POINTER(fd));
    return fd;
}

static void close_file(void *fd)
{
    if (GPOINTER_TO_INT(fd) >= 0)
        close(GPOINTER_TO_INT(fd));
}

bool constants_read(struct constants *constants, uint64_t address, void *out, size_t size)
{
    const struct region *region = constants_at(constants->map, address);
    return region != NULL && pread(constants_file(constants, region), out, size,
                                   (off_t)(region->offset + (address - region->start))) > 0;
}

uint64_t constants_word(struct constants *constants, uint64_t address)
{
    unsigned size = memory_pointer_bytes(constants->memory);
    uint8_t bytes[sizeof(uint64_t)] = {0};
    if (!memory_read(constants->memory, address, bytes, size))
        constants_read(constants, address, bytes, size);
    return word_from(bytes, size);
}

void constants_init(struct constants *constants, struct memory *memory, const struct map *map,
                    const struct proc *proc)
{
    *constants =
        (struct constants){memory, map, proc, g_hash_table_new_full(NULL, NULL, NULL, close_file)};
}

void constants_clear(struct constants *constants)
{
    g_clear_pointer(&constants->files, g_hash_table_unref);
}
