#include "preload/recorder/serve/rings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "preload/recorder/serve/heartbeat.h"
#include "preload/wire/sys.h"
#include "schema/control.h"

static void *map_shared(int fd, uint64_t offset, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    return memory != MAP_FAILED ? memory : NULL;
}

void *shared_file_create(const char *session, uint64_t size, int *fd)
{
    g_autofree char *name = g_strconcat(CONTROL_NAME_PREFIX, session, NULL);
    *fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool sealed = *fd >= 0 && ftruncate(*fd, (off_t)size) == 0 &&
                  fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
    void *header = sealed ? map_shared(*fd, 0, RING_HEADER_BYTES) : NULL;
    if (header == NULL && *fd >= 0)
        close(*fd);
    return header;
}

/* A memfd counts against RLIMIT_FSIZE like any file. Returns its size. */
static uint64_t plan_rings(struct ring_plan *plan, uint32_t pointer_bytes, bool small_trace)
{
    uint64_t limit = sys_limit(RLIMIT_FSIZE), size = RING_HEADER_BYTES;
    *plan = (struct ring_plan){.pointer_bytes = pointer_bytes,
                               .tight = small_trace || limit < (16 << 20)};
    while (plan->count < RING_MAX_COUNT && limit > size) {
        uint64_t ring = RING_HEADER_BYTES + ring_data_bytes(plan, plan->count);
        uint32_t alike = plan->count > RING_LAST_LARGE ? RING_MAX_COUNT - plan->count : 1;
        uint32_t fitting = (uint32_t)MIN(alike, (limit - size) / ring);
        if (fitting == 0)
            break;
        plan->count += fitting;
        size += fitting * ring;
    }
    return size;
}

bool rings_create(struct rings *rings, const char *session, uint32_t pointer_bytes, bool small)
{
    *rings = (struct rings){.mapped_bytes = RING_HEADER_BYTES};
    uint64_t size = plan_rings(&rings->plan, pointer_bytes, small);
    rings->page = rings->plan.count > 0 ? shared_file_create(session, size, &rings->fd) : NULL;
    if (rings->page == NULL)
        return false;
    rings->page->magic = IMAGE_MAGIC;
    heartbeat_add(rings->page);
    rings->readers = g_ptr_array_new_with_free_func(g_free);
    return true;
}

void rings_close(struct rings *rings, const char *message)
{
    g_strlcpy(rings->page->message, message != NULL ? message : "", IMAGE_MESSAGE_BYTES);
    atomic_store(&rings->page->stop, 1);
    for (guint i = 0; i < rings->readers->len; i++) {
        struct ring_reader *reader = rings->readers->pdata[i];
        ring_wake_producer(&reader->ring);
        munmap(reader->ring.header, RING_HEADER_BYTES + ring_data_bytes(&rings->plan, i));
        g_free(reader->words);
        g_free(reader->stacks_by_id);
    }
    heartbeat_remove(rings->page);
    munmap(rings->page, RING_HEADER_BYTES);
    close(rings->fd);
    g_ptr_array_unref(rings->readers);
}

bool rings_check(struct rings *rings)
{
    const struct image_page *page = rings->page;
    rings->damaged |= atomic_load(&page->magic) != IMAGE_MAGIC || atomic_load(&page->stop) != 0 ||
                      atomic_load(&page->abandoned) > 1;
    return !rings->damaged;
}

bool rings_map_new(struct rings *rings)
{
    uint32_t count = atomic_load(&rings->page->ring_count);
    if (!rings_check(rings) || count < rings->readers->len || count > rings->plan.count)
        return false;
    while (rings->readers->len < count) {
        uint32_t bytes = ring_data_bytes(&rings->plan, rings->readers->len);
        void *memory = map_shared(rings->fd, rings->mapped_bytes, RING_HEADER_BYTES + bytes);
        if (memory == NULL)
            return false;
        struct ring_reader *reader = g_new0(struct ring_reader, 1);
        ring_consumer_init(&reader->ring, memory, bytes);
        g_ptr_array_add(rings->readers, reader);
        rings->mapped_bytes += RING_HEADER_BYTES + bytes;
    }
    return true;
}

struct memory_totals rings_totals(const struct rings *rings)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < rings->readers->len; i++) {
        const struct ring_reader *reader = rings->readers->pdata[i];
        bytes += MIN(reader->taken_words, reader->ring.mask + UINT64_C(1)) * sizeof(uint64_t);
        uint32_t cache_bytes = atomic_load(&reader->ring.header->cache_bytes);
        bytes += MIN(cache_bytes, RING_MAX_CACHE_BYTES);
    }
    return (struct memory_totals){rings->mapped_bytes, 0, bytes - bytes % page_bytes()};
}

uint64_t rings_freed_bytes(const struct rings *rings)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < rings->readers->len; i++)
        bytes += ((const struct ring_reader *)rings->readers->pdata[i])->ring.freed_bytes;
    return bytes;
}

uint64_t rings_freed_bytes_now(struct rings *rings)
{
    uint64_t bytes = 0;
    rings->damaged |= !rings_map_new(rings);
    for (size_t i = 0; i < rings->readers->len; i++) {
        const struct ring_reader *reader = rings->readers->pdata[i];
        bytes += atomic_load(&reader->ring.header->freed_bytes);
    }
    return bytes;
}
