#include "preload/recorder/serve/stacks.h"

#include <string.h>
#include <sys/mman.h>

#include "preload/wire/arch/machine.h"

enum { INITIAL_BITS = 12, FRAME_CACHE_BITS = 16 };

struct cached_frame {
    uint64_t address;
    uint32_t serial, frame;
};

struct frames {
    struct cached_frame cache[1 << FRAME_CACHE_BITS];
    GHashTable *by_place;
    struct writer *writer;
};

/* A frame is a place in a module, so it is the same in every process and after the module is loaded
 * again elsewhere. */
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

static inline struct cached_frame *frames_slot(struct frames *frames, uint64_t address)
{
    return &frames->cache[(address ^ address >> FRAME_CACHE_BITS) % (1 << FRAME_CACHE_BITS)];
}

static __attribute__((noinline)) uint32_t frames_intern(struct frames *frames,
                                                        struct code_space *space, uint64_t address)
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

/* Writes the frame's definition the first time. 0 past the trace's limit. */
static inline uint32_t frames_find(struct frames *frames, struct code_space *space, uint32_t serial,
                                   uint64_t address)
{
    const struct cached_frame *cached = frames_slot(frames, address);
    if (G_LIKELY(cached->address == address && cached->serial == serial))
        return cached->frame;
    return frames_intern(frames, space, address);
}

struct slot {
    uint32_t parent, frame;
    uint32_t node;  /* 0: the slot is empty */
    uint32_t stack; /* 0 until a stack ends here */
};

struct stacks {
    struct slot *slots;
    unsigned bits;
    GArray *hashes; /* of each node's path, for when the table grows */
    struct script_stacks *scripts;
    struct frames frames;
};

/* Lookups are scattered, so a large table would miss the TLB at each one. */
static struct slot *new_table(unsigned bits)
{
    size_t size = sizeof(struct slot) << bits;
    struct slot *slots = g_aligned_alloc(1, size, MIN(size, MACHINE_HUGE_PAGE_BYTES));
    if (size >= MACHINE_HUGE_PAGE_BYTES)
        madvise(slots, size, MADV_HUGEPAGE);
    return memset(slots, 0, size);
}

struct stacks *stacks_new(struct writer *writer)
{
    struct stacks *stacks = g_new0(struct stacks, 1);
    stacks->bits = INITIAL_BITS;
    stacks->slots = new_table(INITIAL_BITS);
    stacks->hashes = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(uint32_t)), 1);
    stacks->frames.by_place = g_hash_table_new_full(hash_place, same_place, g_free, NULL);
    stacks->frames.writer = writer;
    stacks->scripts = script_stacks_new(writer);
    return stacks;
}

struct script_stacks *stacks_of_scripts(const struct stacks *stacks)
{
    return stacks->scripts;
}

void stacks_free(struct stacks *stacks)
{
    g_hash_table_unref(stacks->frames.by_place);
    script_stacks_free(stacks->scripts);
    g_array_unref(stacks->hashes);
    g_aligned_free(stacks->slots);
    g_free(stacks);
}

/* The slot that holds this child of `parent`, or the empty one where it belongs. */
static inline struct slot *find(const struct stacks *stacks, uint32_t hash, uint32_t parent,
                                uint32_t frame)
{
    size_t mask = ((size_t)1 << stacks->bits) - 1;
    for (size_t at = hash >> (32 - stacks->bits);; at = (at + 1) & mask) {
        struct slot *slot = &stacks->slots[at];
        if (G_LIKELY(slot->parent == parent && slot->frame == frame) || slot->node == 0)
            return slot;
    }
}

static void grow(struct stacks *stacks)
{
    struct slot *old = stacks->slots;
    size_t old_count = (size_t)1 << stacks->bits++;
    stacks->slots = new_table(stacks->bits);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].node != 0)
            *find(stacks, g_array_index(stacks->hashes, uint32_t, old[i].node), old[i].parent,
                  old[i].frame) = old[i];
    g_aligned_free(old);
}

/* Adds the path's nodes from step `first` on, which may be none, and makes its end a stack. Past
 * the trace's limits it is the empty stack, and those steps get a node that no lookup finds. */
static __attribute__((noinline)) void define(struct stacks *stacks, struct stack_path *path,
                                             size_t first)
{
    struct path_step *steps = path->steps;
    uint64_t frames[TRACE_MAX_STACK_DEPTH];
    for (size_t i = first; i <= path->depth; i++) {
        frames[i - first] = steps[i].frame;
        steps[i].node = UINT32_MAX;
    }
    uint32_t node;
    path->stack = writer_stack(stacks->frames.writer, steps[first - 1].node, frames,
                               path->depth + 1 - first, &node);
    if (path->stack == 0)
        return;
    INVARIANT(node == stacks->hashes->len);
    while ((node + (size_t)TRACE_MAX_STACK_DEPTH) * 2 > (size_t)1 << stacks->bits)
        grow(stacks);
    for (size_t i = first; i <= path->depth; i++) {
        steps[i].node = node++;
        g_array_append_val(stacks->hashes, steps[i].hash);
        *find(stacks, steps[i].hash, steps[i - 1].node, steps[i].frame) =
            (struct slot){steps[i - 1].node, steps[i].frame, steps[i].node, 0};
    }
    const struct path_step *last = &steps[path->depth];
    find(stacks, last->hash, last[-1].node, last->frame)->stack = path->stack;
}

bool stacks_move(struct stacks *stacks, struct stack_path *path, struct code_space *space,
                 size_t kept, const uint64_t *addresses, size_t count)
{
    size_t depth = kept + count;
    if (kept > path->depth || depth > TRACE_MAX_STACK_DEPTH)
        return false;
    struct path_step *steps = path->steps;
    uint32_t hash = steps[kept].hash, serial = space->map->serial;
    unsigned shift = 32 - stacks->bits;
    for (size_t i = 0; i < count; i++) {
        uint32_t frame = frames_find(&stacks->frames, space, serial, addresses[i]);
        hash = ((hash << 13 | hash >> 19) + frame) * 0x9e3779b1U;
        steps[kept + 1 + i].frame = frame;
        steps[kept + 1 + i].hash = hash;
        __builtin_prefetch(&stacks->slots[hash >> shift]);
    }
    path->depth = (uint32_t)depth;
    path->stack = 0;

    size_t next = count > 0 ? kept + 1 : MAX(depth, 1);
    for (uint32_t parent = steps[next - 1].node; next <= depth; next++) {
        const struct slot *slot = find(stacks, steps[next].hash, parent, steps[next].frame);
        if (G_UNLIKELY(slot->node == 0))
            break;
        steps[next].node = parent = slot->node;
        path->stack = slot->stack;
    }
    if (G_UNLIKELY(next <= depth || (path->stack == 0 && depth > 0)))
        define(stacks, path, next);
    return true;
}

uint32_t stacks_of_one_frame(struct stacks *stacks, struct code_space *space, uint64_t address)
{
    struct stack_path path;
    path.depth = 0;
    path.steps[0] = (struct path_step){0};
    stacks_move(stacks, &path, space, 0, &address, 1);
    return path.stack;
}
