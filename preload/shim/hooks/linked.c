#include "preload/shim/hooks/linked.h"

#include "preload/shim/events/memory.h"
#include "preload/shim/hooks/hooks.h"
#include "preload/shim/hooks/shapes.h"
#include "preload/wire/sys.h"

enum { MAX_PLACES = 64, PLACE_STEP_BYTES = 1 << 16 };

struct linked_plan linked_plan;
static uintptr_t bias;

static void *hook_malloc(size_t size)
{
    return traced_malloc(&extended_allocator, CALLER, size);
}

static void *hook_calloc(size_t count, size_t size)
{
    return traced_calloc(&extended_allocator, CALLER, count, size);
}

static void hook_free(void *block)
{
    traced_free(&extended_allocator, (struct caller){.ip = (uintptr_t)__builtin_return_address(0)},
                block);
}

static void *hook_realloc(void *block, size_t size)
{
    return traced_realloc(&extended_allocator, CALLER, block, size);
}

static int hook_posix_memalign(void **out, size_t alignment, size_t size)
{
    return traced_posix_memalign(&extended_allocator, CALLER, out, alignment, size);
}

/* clang-format off */
ALLOCATING(aligned_alloc, RING_ALIGNED, b, a)
ALLOCATING(memalign, RING_ALIGNED, b, a)
ALLOCATING(valloc, RING_ALIGNED, a, cpu_page_bytes())
ALLOCATING(pvalloc, RING_ALIGNED, a, cpu_page_bytes())
RESIZING(reallocarray, a, array_bytes(b, c), b == 0 || c == 0)

#define DIRECT(name) {#name, (void *)hook_##name, (void **)&extended_allocator.name}

static const struct binding standard_bindings[] = {
    DIRECT(malloc), DIRECT(calloc), DIRECT(free), DIRECT(realloc), DIRECT(posix_memalign),
    BINDING(aligned_alloc), BINDING(memalign), BINDING(valloc), BINDING(pvalloc),
    BINDING(reallocarray),
};
/* clang-format on */

/* A leaf of jemalloc's tree has a word for each page, with the size class above the address. */
static size_t size_in_page_map(void *block)
{
    enum { PAGE_BITS = 12, BITS = LINKED_PAGE_MAP_BITS, MASK = (1 << BITS) - 1, CLASS_SHIFT = 48 };
    uintptr_t page = (uintptr_t)block >> PAGE_BITS;
    const uint64_t *leaf = ((uint64_t *const *)(bias + linked_plan.page_map))[page >> BITS & MASK];
    uint64_t class = leaf != NULL ? leaf[page & MASK] >> CLASS_SHIFT : UINT64_MAX;
    return class < linked_plan.class_count
               ? ((const size_t *)(bias + linked_plan.class_sizes))[class]
               : 0;
}

/* Each of the three keeps a cache for each thread, and gives pages back. */
bool linked_is_possible(void)
{
    size_t count;
    const ElfW(Phdr) *segments = loaded_segments(_r_debug.r_map, &count);
    bool has_thread_locals = false;
    for (size_t i = 0; i < count; i++)
        has_thread_locals |= segments[i].p_type == PT_TLS;
    return has_thread_locals &&
           (program_has_malloc || (dynamic_imports(_r_debug.r_map, "madvise") &&
                                   dynamic_imports(_r_debug.r_map, "pthread_key_create")));
}

static const struct binding *search(struct binding_list list, const char *name)
{
    for (size_t i = 0; i < list.count; i++)
        if (strncmp(list.bindings[i].name, name, LINKED_NAME_BYTES) == 0)
            return &list.bindings[i];
    return NULL;
}

static const struct binding *binding_of(const struct linked_entry *entry)
{
    const struct binding_list lists[] = {{standard_bindings, COUNT_OF(standard_bindings)},
                                         extension_hooks,
                                         operator_hooks,
                                         mapping_hooks};
    const struct binding *found = NULL;
    for (size_t i = 0; i < COUNT_OF(lists) && found == NULL; i++)
        found = search(lists[i], entry->name);
    return found;
}

static enum linked_outcome check_entries(struct linked_summary *summary)
{
    struct extent program = loaded_extent(_r_debug.r_map);
    if (!program_has_malloc && (!extended_allocator.is_glibc || program_realloc != NULL))
        return LINKED_BESIDE_OTHER;
    for (size_t i = 0; i < linked_plan.entry_count; i++) {
        const struct linked_entry *entry = &linked_plan.entries[i];
        memcpy(summary->obstacle, entry->name, sizeof summary->obstacle);
        if (binding_of(entry) == NULL || (entry->moved.forges_return && cpu_has_shadow_stack()))
            return LINKED_UNMOVABLE;
        if (!extent_contains(program, bias + entry->address) ||
            memcmp((const void *)(bias + entry->address), entry->before, entry->before_bytes) != 0)
            return LINKED_CHANGED;
    }
    return summary->outcome;
}

/* Below the executable, since the break grows from its end. All of it must be in reach. */
static struct trampoline *map_near(size_t bytes)
{
    struct extent program = loaded_extent(_r_debug.r_map);
    for (uintptr_t i = 1; i <= MAX_PLACES; i++) {
        uintptr_t below = bytes + i * PLACE_STEP_BYTES;
        if (below >= program.start || program.bytes > CPU_NEAR_JUMP_REACH - below)
            break;
        long mapped = sys_mmap((void *)(program.start - below), bytes, PROT_READ | PROT_EXEC,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if ((uintptr_t)mapped == program.start - below)
            return (struct trampoline *)mapped;
        if (sys_failed(mapped))
            break;
        SYS(munmap, mapped, bytes);
    }
    return NULL;
}

bool trampoline_write(struct trampoline *place, void *hook, const struct moved_code *moved,
                      uintptr_t moved_bias)
{
    struct trampoline made = {0};
    cpu_encode_far_jump(made.to_hook, (uintptr_t)hook);
    cpu_place_code(made.original, moved, (uintptr_t)place->original - moved_bias);
    return patch_own_code(place, &made, sizeof made);
}

static bool write_trampolines(struct trampoline *trampolines)
{
    for (size_t i = 0; i < linked_plan.entry_count; i++) {
        const struct linked_entry *entry = &linked_plan.entries[i];
        if (!trampoline_write(&trampolines[i], binding_of(entry)->hook, &entry->moved, bias))
            return false;
    }
    return true;
}

static bool write_jumps(const struct trampoline *trampolines)
{
    for (size_t i = 0; i < linked_plan.entry_count; i++) {
        uintptr_t address = bias + linked_plan.entries[i].address;
        uint8_t jump[CPU_MAX_JUMP_BYTES];
        size_t size = cpu_encode_jump(jump, address, (uintptr_t)trampolines[i].to_hook);
        if (patch_code(_r_debug.r_map, address, jump, size))
            continue;
        while (i-- > 0)
            patch_code(_r_debug.r_map, bias + linked_plan.entries[i].address,
                       linked_plan.entries[i].before, linked_plan.entries[i].before_bytes);
        return false;
    }
    return true;
}

static void *in_program(uint32_t address)
{
    return address != 0 ? (void *)(bias + address) : NULL;
}

static void adopt(struct trampoline *trampolines)
{
    extended_allocator = (struct allocator){
        .usable_size = linked_plan.usable_size != 0 || linked_plan.page_map == 0
                           ? in_program(linked_plan.usable_size)
                           : (void *)size_in_page_map,
        .is_known = true,
        .module = _r_debug.r_map,
        .extent = loaded_extent(_r_debug.r_map),
    };
    extensions_use(in_program(linked_plan.visit_heap), in_program(linked_plan.is_in_heap));
    for (size_t i = 0; i < linked_plan.entry_count; i++) {
        const struct binding *binding = binding_of(&linked_plan.entries[i]);
        *binding->original = trampolines[i].original;
    }
}

/* Nothing runs the new jumps before this returns. */
static bool patch_entries(void)
{
    size_t bytes = page_ceiling(linked_plan.entry_count * sizeof(struct trampoline));
    struct trampoline *trampolines = map_near(bytes);
    if (trampolines == NULL)
        return false;
    if (!write_trampolines(trampolines) || !write_jumps(trampolines)) {
        SYS(munmap, trampolines, bytes);
        return false;
    }
    tracer_memory_add_code(trampolines, bytes);
    adopt(trampolines);
    return true;
}

void linked_redirect(struct join_request *description)
{
    struct linked_summary *summary = &description->linked;
    bias = _r_debug.r_map->l_addr;
    *summary = linked_plan.summary;
    if (linked_is_traced(summary))
        summary->outcome = check_entries(summary);
    if (linked_is_traced(summary) && !patch_entries())
        summary->outcome = LINKED_REFUSED;
    if (linked_is_traced(summary) || (summary->has_malloc && summary->outcome != LINKED_NONE &&
                                      summary->outcome != LINKED_BESIDE_OTHER)) {
        strncpy(description->allocator, summary->family, sizeof description->allocator);
        description->path[0] = '\0';
    }
    if (linked_is_traced(summary) && program_has_malloc) {
        description->flags &= ~(uint32_t)TRACE_PROCESS_BLOCKS_HIDDEN;
        if (linked_plan.sees_loader)
            modules_follow_loader();
    }
}

bool linked_covers(uintptr_t address)
{
    return linked_plan_covers(&linked_plan, address - bias);
}
