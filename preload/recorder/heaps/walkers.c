#include "preload/recorder/heaps/walkers.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/allocators.h"
#include "common/base/error.h"
#include "common/system/clock.h"
#include "preload/recorder/heaps/slabs.h"

static const struct walker *const walkers[ALLOCATOR_COUNT] = {
    [ALLOCATOR_GLIBC] = &glibc_walker,
    [ALLOCATOR_JEMALLOC] = &jemalloc_walker,
    [ALLOCATOR_TCMALLOC] = &tcmalloc_walker,
    [ALLOCATOR_MIMALLOC] = &mimalloc_walker,
};

static const struct walker *walker_named(const char *allocator)
{
    const struct allocator_descriptor *descriptor = allocator_named(allocator);
    return descriptor != NULL ? walkers[descriptor->id] : NULL;
}

/* Another allocator may leave some calls to glibc's, so that one is always looked for. */
GPtrArray *walks_begin(const struct heap_source *source, const char *allocator, bool searches)
{
    const struct allocator_descriptor *named = allocator_named(allocator);
    searches &= named == NULL || named->id == ALLOCATOR_GLIBC;
    GPtrArray *walks = g_ptr_array_new_with_free_func((GDestroyNotify)heap_walk_free);
    FOR_EACH_ALLOCATOR (each) {
        struct heap_walk *walk = heap_walk_new(each->name);
        g_ptr_array_add(walks, walk);
        const struct walker *walker = walkers[each->id];
        if (!searches && each != named && each->id != ALLOCATOR_GLIBC)
            heap_walk_fail(walk, WALK_ABSENT, "%s was not looked for", each->name);
        else if (walker->read_slabs != NULL)
            slabs_walk(walker->read_slabs, source, walk);
        else
            walker->walk(source, walk);
    }
    return walks;
}

static uint64_t resident_bytes(const struct heap_source *source, const struct heap_walk *walk)
{
    uint64_t bytes = 0;
    for (size_t i = 0; walk->outcome == WALK_SOUND && i < walk->mappings->len; i++) {
        const struct heap_mapping *mapping = &g_array_index(walk->mappings, struct heap_mapping, i);
        bytes += spans_overlap(source->runs, (struct span){mapping->start, mapping->end});
    }
    return bytes;
}

/* The one that has most in RAM: a library may be loaded and hardly used, or have an allocator for
 * itself. Where that is not most of the process, one that could not be walked may have more. */
static enum allocator_id choose_main(const struct heap_source *source,
                                     struct heap_walk *const *walks,
                                     const struct allocator_descriptor *named)
{
    enum allocator_id best = ALLOCATOR_GLIBC;
    uint64_t most = 0;
    FOR_EACH_ALLOCATOR (each) {
        uint64_t bytes = resident_bytes(source, walks[each->id]);
        if (bytes > most ||
            (walks[best]->outcome == WALK_ABSENT && walks[each->id]->outcome != WALK_ABSENT)) {
            best = each->id;
            most = bytes;
        }
    }
    if (named == NULL || named->id == ALLOCATOR_GLIBC || walks[named->id]->outcome == WALK_SOUND ||
        most > spans_bytes(source->runs) / 2)
        return best;
    /* Its file is there, so it is of a kind that its walker does not recognise. */
    if (walks[named->id]->outcome == WALK_ABSENT)
        walks[named->id]->outcome = WALK_UNSUPPORTED;
    return named->id;
}

struct heap_walk *walks_finish(const struct heap_source *source, GPtrArray *walks,
                               const char *allocator, bool searches)
{
    struct heap_walk **all = (struct heap_walk **)walks->pdata, *glibc = all[ALLOCATOR_GLIBC];
    FOR_EACH_ALLOCATOR (each) {
        const struct walker *walker = walkers[each->id];
        if (all[each->id]->outcome == WALK_SOUND)
            (walker->read_slabs != NULL ? slabs_finish : walker->finish)(source, all[each->id]);
    }
    const struct allocator_descriptor *named = allocator_named(allocator);
    enum allocator_id chosen =
        searches || named == NULL ? choose_main(source, all, named) : named->id;
    struct heap_walk *walk = g_steal_pointer(&all[chosen]);
    if (walk != glibc && glibc->outcome == WALK_SOUND)
        heap_walk_merge(walk, glibc);
    else if (walk != glibc && glibc->outcome != WALK_ABSENT)
        heap_walk_fail(walk, glibc->outcome, "%s", glibc->doubt);
    g_ptr_array_unref(walks);
    return walk;
}

/* Of a process that may be running. The source lacks its memory and its deadline. */
static struct heap_state read_state(const struct proc *proc, const char *allocator,
                                    unsigned pointer_bytes, struct heap_source source,
                                    int64_t budget_ns)
{
    struct heap_state state = {0};
    const struct walker *walker = walker_named(allocator);
    if (walker == NULL || proc->mem < 0)
        return state;
    g_autoptr(Memory) memory = memory_live(proc->mem, proc->pagemap, pointer_bytes);
    source.memory = memory;
    source.room_bytes = UINT64_MAX;
    source.deadline_ns = budget_ns != 0 ? cpu_time_ns(CLOCK_THREAD_CPUTIME_ID) + budget_ns : 0;
    if (walker->read_slabs != NULL)
        slabs_read_state(walker->read_slabs, &source, &state);
    else
        walker->read_state(&source, &state);
    return state;
}

void heap_observe(struct snapshot *snapshot, const struct proc *proc,
                  const struct trace_process *image, enum trace_snapshot_kind kind)
{
    /* A thread waits for a mark or the end, but those are what the user looks at. */
    int64_t budget_ms = kind == TRACE_SNAPSHOT_MARK || kind == TRACE_SNAPSHOT_STEADY ? 250
                        : kind == TRACE_SNAPSHOT_END                                 ? 25
                                                                                     : 5;
    if (kind == TRACE_SNAPSHOT_BASELINE || !(snapshot->flags & TRACE_SNAPSHOT_HAS_PAGES))
        return;
    struct heap_source source = {.map = snapshot->map, .runs = snapshot->runs};
    struct heap_state state =
        read_state(proc, image->allocator, image->pointer_bytes, source, budget_ms * 1000000);
    heap_state_move(&state, snapshot);
}

/* smaps would cost several times as much. */
static GArray *resident_heap_pages(const struct proc *proc, const struct map *map)
{
    GArray *all = spans_new();
    g_autoptr(GArray) runs = spans_new();
    for (const struct region *at = map->regions; at < map->regions + map->count; at++)
        if (region_may_be_heap(at) &&
            residency_read(proc->pagemap, (struct span){at->start, at->end}, runs))
            g_array_append_vals(all, runs->data, runs->len);
    return all;
}

static struct heap_release glibc_release(const struct trace_malloc_state *state, const GArray *runs)
{
    struct heap_release release = {.complete = true};
    for (const struct trace_malloc_heap *heap = state->heaps;
         heap < state->heaps + state->heap_count; heap++) {
        struct span top = {(heap->top + page_bytes() - 1) & -page_bytes(), heap->end};
        *(heap->arena == 0 ? &release.bytes : &release.arena_top_bytes) += spans_overlap(runs, top);
        release.bytes += heap->trim_bytes;
        release.complete &= heap->lists_read;
    }
    return release;
}

bool heap_predict_release(const struct proc *proc, const char *allocator, unsigned pointer_bytes,
                          int64_t budget_ns, struct heap_release *release, GError **error)
{
    int maps = openat(proc->folder, "maps", O_RDONLY | O_CLOEXEC);
    g_autoptr(Map) map = map_read(maps);
    if (maps >= 0)
        close(maps);
    if (map == NULL)
        return fail(error, "its memory map cannot be read");
    g_autoptr(GArray) runs = resident_heap_pages(proc, map);
    struct heap_state state =
        read_state(proc, allocator, pointer_bytes,
                   (struct heap_source){.map = map, .runs = runs, .skips_caches = true}, budget_ns);
    bool found = state.malloc_state != NULL || state.slab_state != NULL;
    if (state.malloc_state != NULL)
        *release = glibc_release(state.malloc_state, runs);
    else if (found)
        *release = (struct heap_release){.bytes = state.slab_state->purge_bytes, .complete = true};
    heap_state_clear(&state);
    return found || fail(error, "no heap of %s that can be read was found in it", allocator);
}
