#include "preload/shim/events/channel.h"

#include <pthread.h>

#include "preload/shim/events/emit.h"
#include "preload/shim/events/peak.h"
#include "preload/wire/sys.h"

/* Keys from here up make pthread_setspecific allocate. */
enum { FIRST_ALLOCATING_KEY = 32 };

enum {
    WALKS_BEFORE_CACHE = 2000,
    WALKS_AFTER_POOR_CACHE = 8000,
    SMALL_CACHE_BYTES = 128 << 10,
};

struct channel shared_channel;

static struct ring_plan plan;
static struct channel *all, *free_list, *next_to_check;
static char *last_page; /* of the last ring mapped */
static uint32_t ring_count;
static pthread_key_t exit_key;
static bool have_exit_key;

static size_t ring_bytes(uint32_t index)
{
    return RING_HEADER_BYTES + ring_data_bytes(&plan, index);
}

/* A thread that has a large ring gets a large cache. */
static uint32_t cache_bytes(const struct channel *channel)
{
    _Static_assert((int)RING_MAX_CACHE_BYTES <= STACK_CACHE_MAX_BYTES, "every entry has a place");
    return ring_data_bytes(&plan, channel->index) >= RING_MAX_CACHE_BYTES ? RING_MAX_CACHE_BYTES
                                                                          : SMALL_CACHE_BYTES;
}

static void suspend_cache(struct channel *channel, uint32_t walks)
{
    channel->cache = NULL;
    channel->walks_until_cache = walks;
}

static void map_cache(struct channel *channel)
{
    mapping_begin(channel->ring.image);
    channel->cache_memory = sys_map_private(cache_bytes(channel));
    if (channel->cache_memory != NULL)
        emit_tracer_memory(channel->cache_memory, cache_bytes(channel));
    mapping_end(channel->ring.image);
}

static void start_cache(struct channel *channel)
{
    if (channel->cache_memory == NULL)
        map_cache(channel);
    channel->cache = channel->cache_memory;
    if (channel->cache != NULL)
        stack_cache_clear(channel->cache, cache_bytes(channel), channel->walker.generation);
    else
        suspend_cache(channel, WALKS_AFTER_POOR_CACHE);
}

const struct cached_stack *channel_cache_stack(struct channel *channel, const struct caller *caller)
{
    struct stack_cache *cache = channel->cache;
    if (cache == NULL) {
        if (--channel->walks_until_cache == 0)
            start_cache(channel);
    } else if (cache->generation != channel->walker.generation) {
        suspend_cache(channel, WALKS_BEFORE_CACHE);
    } else if (stack_cache_is_full(cache, &channel->walker)) {
        /* A miss costs about as much more than a walk as a hit saves. */
        suspend_cache(channel, cache->hits < cache->misses ? WALKS_AFTER_POOR_CACHE : 1);
    } else {
        const struct cached_stack *added = stack_cache_add(cache, &channel->walker, caller);
        /* Between snapshots, the recorder would take the cache's growth for the program's. */
        _Atomic uint32_t *resident = &channel->ring.header->cache_bytes;
        if (cache->used_bytes > atomic_load_explicit(resident, memory_order_relaxed))
            atomic_store_explicit(resident, page_ceiling(cache->used_bytes), memory_order_relaxed);
        return added;
    }
    return NULL;
}

static void release(struct channel *channel)
{
    channel->tid = 0;
    channel->next_free = free_list;
    free_list = channel;
}

static void on_thread_exit(void *unused)
{
    (void)unused;
    struct channel *channel = self.channel;
    if (process.image == NULL)
        return;
    /* libc is about to drop most of the stack. Its peak must be read while the thread is alive. */
    peak_before_release();
    process_lock();
    self.channel = NULL;
    self.ringless = true;
    emit_record(NULL, RING_THREAD_END, NULL, 0);
    if (channel != NULL)
        release(channel);
    process_unlock();
}

void channels_prepare(void)
{
    have_exit_key =
        pthread_key_create(&exit_key, on_thread_exit) == 0 && exit_key < FIRST_ALLOCATING_KEY;
}

void channel_watch_exit(void)
{
    if (have_exit_key)
        pthread_setspecific(exit_key, &exit_key);
}

struct image_page *channels_open(int fd, const struct ring_plan *given,
                                 struct session_page *session)
{
    plan = *given;
    size_t size = RING_HEADER_BYTES + ring_bytes(0);
    long mapped = sys_mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (sys_failed(mapped))
        return NULL;
    struct image_page *image = (struct image_page *)mapped;
    ring_producer_init(&shared_channel.ring, (char *)image + RING_HEADER_BYTES,
                       ring_data_bytes(&plan, 0), image, session);
    shared_channel.stamp = shared_channel.freed_bytes = shared_channel.tid = 0;
    walker_reset(&shared_channel.walker);
    script_stack_reset(&shared_channel.script);
    last_page = (char *)image + size - cpu_page_bytes();
    ring_count = 1;
    atomic_store(&image->ring_count, ring_count);
    return image;
}

/* No descriptor is kept, but mremap with an old size of 0 maps more of the same file. */
static void *map_next_ring(void)
{
    size_t size = ring_bytes(ring_count);
    long mapped = SYS(mremap, last_page, 0, cpu_page_bytes() + size, MREMAP_MAYMOVE);
    if (sys_failed(mapped))
        return NULL;
    SYS(munmap, mapped, cpu_page_bytes());
    last_page = (char *)mapped + size;
    return (char *)mapped + cpu_page_bytes();
}

static struct channel *create(struct image_page *image)
{
    struct channel *channel = ring_count < plan.count ? sys_map_private(sizeof *channel) : NULL;
    if (channel == NULL)
        return NULL;
    void *memory = map_next_ring();
    if (memory == NULL) {
        SYS(munmap, channel, sizeof *channel);
        return NULL;
    }
    ring_producer_init(&channel->ring, memory, ring_data_bytes(&plan, ring_count), image,
                       shared_channel.ring.session);
    channel->index = (uint16_t)ring_count++;
    channel->next = all;
    all = channel;
    atomic_store(&image->ring_count, ring_count);
    emit_tracer_memory(channel, sizeof *channel);
    return channel;
}

/* A thread whose first event comes after its key destructors have run cannot hand its channel
 * back. Each new thread looks at a few channels for such leftovers. */
static void reclaim_from_dead_threads(void)
{
    long pid = SYS(getpid, 0);
    for (int i = 0; i < 3 && all != NULL; i++) {
        struct channel *channel = next_to_check != NULL ? next_to_check : all;
        next_to_check = channel->next;
        if (channel->tid != 0 && SYS(tgkill, pid, channel->tid, 0) == -ESRCH)
            release(channel);
    }
}

static struct channel *take_free(void)
{
    if (free_list == NULL)
        reclaim_from_dead_threads();
    struct channel *channel = free_list;
    if (channel != NULL)
        free_list = channel->next_free;
    return channel;
}

void channel_acquire(void)
{
    process_lock();
    struct image_page *image = process.image;
    /* A vfork child borrows its parent's thread, and must not claim a channel in its own name. */
    if (image != NULL && self.channel == NULL && session_is_own()) {
        atomic_fetch_add(&image->mapping_calls, 1);
        struct channel *channel = take_free();
        if (channel == NULL)
            channel = create(image);
        atomic_fetch_add(&image->mapping_calls, 1);
        if (channel != NULL) {
            channel->tid = (uint32_t)SYS(gettid, 0);
            walker_reset(&channel->walker);
            suspend_cache(channel, WALKS_BEFORE_CACHE);
            emit_thread_start(channel);
            channel_watch_exit();
        }
        self.channel = channel;
        self.ringless = channel == NULL;
    }
    process_unlock();
}

void channels_visit_memory(memory_visitor *visit)
{
    if (shared_channel.ring.image == NULL)
        return;
    visit(shared_channel.ring.session, RING_HEADER_BYTES);
    visit(shared_channel.ring.image, RING_HEADER_BYTES + ring_bytes(0));
    for (const struct channel *channel = all; channel != NULL; channel = channel->next) {
        visit(channel, sizeof *channel);
        visit(channel->ring.header, ring_bytes(channel->index));
        if (channel->cache_memory != NULL)
            visit(channel->cache_memory, cache_bytes(channel));
    }
}

void channels_discard(void)
{
    struct image_page *image = shared_channel.ring.image;
    if (image == NULL)
        return;
    /* A fork from a signal handler may return into a half-written record. It must find memory
     * there, but not the parent's. */
    int replace = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    for (struct channel *channel = all, *next; channel != NULL; channel = next) {
        next = channel->next;
        void *ring = channel->ring.header;
        if (channel == self.channel && self.writing) {
            sys_mmap(ring, ring_bytes(channel->index), PROT_READ | PROT_WRITE, replace, -1, 0);
            channel->ring.limit = channel->ring.position + INT32_MAX;
        } else {
            if (channel->cache_memory != NULL)
                SYS(munmap, channel->cache_memory, cache_bytes(channel));
            SYS(munmap, ring, ring_bytes(channel->index));
            SYS(munmap, channel, sizeof *channel);
        }
    }
    if (self.writing)
        sys_mmap(image, RING_HEADER_BYTES + ring_bytes(0), PROT_READ | PROT_WRITE, replace, -1, 0);
    else
        SYS(munmap, image, RING_HEADER_BYTES + ring_bytes(0));
    all = free_list = next_to_check = self.channel = NULL;
    shared_channel.ring.image = NULL;
    self.ringless = false;
}
