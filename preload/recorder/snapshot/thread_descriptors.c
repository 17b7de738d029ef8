#include "preload/recorder/snapshot/thread_descriptors.h"

#include "preload/wire/arch/cpu.h"
#include "preload/wire/arch/machine.h"

enum {
    ALIGNMENT = 16,
    LEAST_DESCRIPTOR_BYTES = 1280,
    SPARE_LOCAL_BYTES = 16 << 10, /* that glibc keeps for libraries that are loaded later */
    MAX_THREADS = 1 << 18,
    MAX_DATA_BYTES = 64 << 10,
};

static bool is_descriptor(struct memory *memory, uint64_t address)
{
    struct descriptor_layout layout = descriptor_layout_of(memory_pointer_bytes(memory));
    bool is_one = address != 0 && address % ALIGNMENT == 0;
    for (size_t i = 0; is_one && i < G_N_ELEMENTS(layout.own_pointers); i++)
        is_one = memory_word(memory, address + layout.own_pointers[i].at) ==
                 address + layout.own_pointers[i].to;
    return is_one;
}

/* The lowest in the span, or 0. */
static uint64_t first_descriptor(struct memory *memory, struct span span)
{
    for (uint64_t at = span.start & -(uint64_t)ALIGNMENT; at < span.end; at += ALIGNMENT)
        if (is_descriptor(memory, at))
            return at;
    return 0;
}

uint64_t descriptor_of_thread(struct memory *memory, uint64_t thread_pointer)
{
    uint64_t reach = CPU_LOCALS_ARE_ABOVE ? DESCRIPTOR_BYTES : 0;
    return first_descriptor(memory, (struct span){thread_pointer - reach, thread_pointer + 1});
}

/* A descriptor's size differs between releases. What follows it points to the table of the thread's
 * blocks of variables, and the first of those comes next. */
static uint64_t thread_pointer_of(struct memory *memory, uint64_t descriptor)
{
    if (!CPU_LOCALS_ARE_ABOVE)
        return descriptor;
    uint64_t entry_bytes = 2 * (uint64_t)memory_pointer_bytes(memory);
    for (uint64_t at = descriptor + LEAST_DESCRIPTOR_BYTES; at < descriptor + DESCRIPTOR_BYTES;
         at += ALIGNMENT) {
        uint64_t table = memory_word(memory, at);
        if (table != 0 &&
            memory_word(memory, table + entry_bytes) - at - entry_bytes < DESCRIPTOR_BYTES)
            return at;
    }
    return 0;
}

/* Adds the descriptors of the list that `head` may start. */
static void follow_threads(struct memory *memory, uint64_t head, GHashTable *descriptors)
{
    uint64_t offset = descriptor_layout_of(memory_pointer_bytes(memory)).links_at;
    for (uint64_t link = memory_word(memory, head);
         g_hash_table_size(descriptors) < MAX_THREADS && is_descriptor(memory, link - offset) &&
         g_hash_table_add(descriptors, GSIZE_TO_POINTER(link - offset));)
        link = memory_word(memory, link);
}

static bool may_list_threads(const struct region *region)
{
    return (region->flags & TRACE_REGION_WRITE) && region->end - region->start <= MAX_DATA_BYTES &&
           (strstr(region->path, "/ld-") != NULL || strstr(region->path, "/libpthread") != NULL);
}

GHashTable *find_thread_descriptors(struct memory *memory, const struct map *map,
                                    const GArray *threads)
{
    GHashTable *descriptors = g_hash_table_new(NULL, NULL);
    for (const struct region *data = map->regions; data < map->regions + map->count; data++) {
        if (!may_list_threads(data))
            continue;
        /* libpthread has one of its lists in its .bss. */
        bool has_bss = strstr(data->path, "/libpthread") != NULL;
        uint64_t end = data->end + (has_bss ? MAX_DATA_BYTES / 4 : 0);
        for (uint64_t at = data->start; at < end; at += memory_pointer_bytes(memory))
            follow_threads(memory, at, descriptors);
    }
    for (size_t i = 0; threads != NULL && i < threads->len; i++) {
        uint64_t own = g_array_index(threads, struct thread_registers, i).thread_pointer;
        if ((own = descriptor_of_thread(memory, own)) != 0)
            g_hash_table_add(descriptors, GSIZE_TO_POINTER(own));
    }
    return descriptors;
}

GHashTable *find_thread_pointers(struct memory *memory, const struct map *map,
                                 const GArray *threads)
{
    g_autoptr(GHashTable) descriptors = find_thread_descriptors(memory, map, NULL);
    GHashTable *pointers = g_hash_table_new(NULL, NULL);
    GHashTableIter each;
    g_hash_table_iter_init(&each, descriptors);
    for (void *descriptor; g_hash_table_iter_next(&each, &descriptor, NULL);)
        g_hash_table_add(pointers,
                         GSIZE_TO_POINTER(thread_pointer_of(memory, GPOINTER_TO_SIZE(descriptor))));
    for (size_t i = 0; threads != NULL && i < threads->len; i++)
        g_hash_table_add(
            pointers,
            GSIZE_TO_POINTER(g_array_index(threads, struct thread_registers, i).thread_pointer));
    g_hash_table_remove(pointers, NULL);
    return pointers;
}

struct span thread_locals(uint64_t thread_pointer, uint64_t bytes)
{
    return CPU_LOCALS_ARE_ABOVE
               ? (struct span){thread_pointer, thread_pointer + ALIGNMENT + bytes}
               : (struct span){thread_pointer - MIN(bytes, thread_pointer), thread_pointer};
}

static struct span descriptor_in(struct memory *memory, struct span stack, uint64_t local_bytes)
{
    uint64_t reach =
        DESCRIPTOR_BYTES + (CPU_LOCALS_ARE_ABOVE ? local_bytes + SPARE_LOCAL_BYTES : 0);
    uint64_t start = first_descriptor(
        memory, (struct span){stack.end - MIN(reach, stack.end - stack.start), stack.end});
    uint64_t past = CPU_LOCALS_ARE_ABOVE && start != 0 ? thread_pointer_of(memory, start) : 0;
    return (struct span){MAX(start, stack.start), past != 0 ? past + ALIGNMENT : stack.end};
}

const struct scan_threading glibc_threading = {thread_locals, descriptor_in};
