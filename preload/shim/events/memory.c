#include "preload/shim/events/memory.h"

#include "preload/shim/elf/loaded.h"
#include "preload/shim/events/emit.h"
#include "preload/wire/sys.h"

struct mapping {
    struct mapping *next;
    size_t bytes;
    max_align_t contents[];
};

static struct mapping *mappings;
static struct {
    const void *start;
    size_t bytes;
} code[2];
static size_t code_count;

void *tracer_map(size_t size)
{
    struct image_page *image = process.image;
    mapping_begin(image);
    struct mapping *mapping = sys_map_private(sizeof *mapping + size);
    if (mapping != NULL) {
        *mapping = (struct mapping){mappings, sizeof *mapping + size};
        atomic_thread_fence(memory_order_release); /* another thread may fork now */
        mappings = mapping;
        emit_tracer_memory(mapping, mapping->bytes);
    }
    mapping_end(image);
    return mapping != NULL ? mapping->contents : NULL;
}

void tracer_memory_add_code(const void *start, size_t bytes)
{
    code[code_count].start = start;
    code[code_count++].bytes = bytes;
}

void tracer_memory_visit(memory_visitor *visit)
{
    visit((const void *)shim_extent.start, shim_extent.bytes);
    for (size_t i = 0; i < code_count; i++)
        visit(code[i].start, code[i].bytes);
    for (const struct mapping *mapping = mappings; mapping != NULL; mapping = mapping->next)
        visit(mapping, mapping->bytes);
}
