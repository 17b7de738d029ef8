#include "preload/shim/events/memory.h"

#include "preload/shim/events/emit.h"
#include "preload/wire/sys.h"

struct mapping {
    struct mapping *next;
    size_t bytes;
    max_align_t contents[];
};

static struct mapping *mappings;

static void count_mapping_step(struct image_page *image)
{
    if (image != NULL)
        atomic_fetch_add(&image->mapping_calls, 1);
}

void *tracer_map(size_t size)
{
    process_lock();
    struct image_page *image = process.image;
    count_mapping_step(image);
    struct mapping *mapping = sys_map_private(sizeof *mapping + size);
    if (mapping != NULL) {
        *mapping = (struct mapping){mappings, sizeof *mapping + size};
        atomic_thread_fence(memory_order_release); /* another thread may fork now */
        mappings = mapping;
        emit_tracer_memory(mapping, mapping->bytes);
    }
    count_mapping_step(image);
    process_unlock();
    return mapping != NULL ? mapping->contents : NULL;
}

void tracer_memory_declare(void)
{
    for (const struct mapping *mapping = mappings; mapping != NULL; mapping = mapping->next)
        emit_tracer_memory(mapping, mapping->bytes);
}
