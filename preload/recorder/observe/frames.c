#include "preload/recorder/observe/frames.h"

struct place {
    uint64_t offset;
    uint32_t module;
    uint32_t process; /* for generated code, which means something else in each process */
    uint32_t frame;
};

static guint hash_place(const void *key)
{
    const struct place *place = key;
    return (guint)(place->offset ^ place->offset >> 32) + place->module * 0x9e3779b9U +
           place->process;
}

static gboolean same_place(const void *first, const void *second)
{
    const struct place *a = first, *b = second;
    return a->offset == b->offset && a->module == b->module && a->process == b->process;
}

void frames_init(struct frames *frames, struct writer *writer)
{
    frames->by_place = g_hash_table_new_full(hash_place, same_place, g_free, NULL);
    frames->writer = writer;
}

uint32_t frames_intern(struct frames *frames, struct code_space *space, uint64_t address)
{
    struct writer *writer = frames->writer;
    const struct code_range *range = code_map_find(space->map, address - 1);
    struct place place = {.offset = address, .process = space->process};
    uint32_t module = range != NULL ? module_number(range->module, writer) : 0;
    if (module != 0)
        place = (struct place){.offset = address - range->bias, .module = module};

    const struct place *known = g_hash_table_lookup(frames->by_place, &place);
    if (known != NULL) {
        place.frame = known->frame;
    } else {
        uint32_t symbol = module != 0 ? module_symbol(range->module, writer, place.offset - 1) : 0;
        place.frame = writer_frame(writer, module, place.offset, symbol);
        if (place.frame == 0)
            return 0;
        g_hash_table_add(frames->by_place, g_memdup2(&place, sizeof place));
        if (range == NULL)
            perf_map_request(space->generated, place.frame, address);
    }
    *frames_slot(frames, address) = (struct cached_frame){address, space->map->serial, place.frame};
    return place.frame;
}
