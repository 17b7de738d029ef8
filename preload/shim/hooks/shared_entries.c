#include "preload/shim/hooks/shared_entries.h"

#include "preload/shim/events/memory.h"
#include "preload/shim/hooks/blocks.h"
#include "preload/shim/hooks/hooks.h"
#include "preload/shim/hooks/linked.h"
#include "preload/wire/arch/call_site.h"
#include "preload/wire/sys.h"

enum { MAX_PLACES = 64, PLACE_STEP_BYTES = 1 << 16 };

/* next_allocator, with functions that go past the jumps. */
static struct allocator entered;

/* A hook or the allocator itself is passing a call on, or glibc empties a thread's cache. Its other
 * code, such as strdup, calls by way of the symbol. */
ALWAYS_INLINE bool is_inner_call(uintptr_t caller, const void *function)
{
    if (extent_contains(entered.extent, caller))
        return self.in_allocator > 0 || cpu_called_directly(caller) == (uintptr_t)function;
    return self.in_allocator > 0 && extent_contains(shim_extent, caller);
}

#define IS_INNER(name) \
    UNLIKELY(is_inner_call((uintptr_t)__builtin_return_address(0), (void *)next_allocator.name))

static void *hook_malloc(size_t size)
{
    return IS_INNER(malloc) ? entered.malloc(size) : traced_malloc(&entered, CALLER, size);
}

static void *hook_calloc(size_t count, size_t size)
{
    return IS_INNER(calloc) ? entered.calloc(count, size)
                            : traced_calloc(&entered, CALLER, count, size);
}

static void hook_free(void *block)
{
    if (IS_INNER(free))
        entered.free(block);
    else
        traced_free(&entered, (struct caller){.ip = (uintptr_t)__builtin_return_address(0)}, block);
}

static void *hook_realloc(void *block, size_t size)
{
    return IS_INNER(realloc) ? entered.realloc(block, size)
                             : traced_realloc(&entered, CALLER, block, size);
}

static int hook_posix_memalign(void **out, size_t alignment, size_t size)
{
    return IS_INNER(posix_memalign) ? entered.posix_memalign(out, alignment, size)
                                    : traced_posix_memalign(&entered, CALLER, out, alignment, size);
}

#define ALIGNED(name, parameters, arguments, alignment) \
    static void *hook_##name parameters \
    { \
        struct call call = {CALLER, &entered, RING_ALIGNED, size, alignment}; \
        if (IS_INNER(name)) \
            return entered.name arguments; \
        allocation_begin(); \
        return allocation_end(&call, entered.name arguments); \
    }
#define ENTRY(name) \
    { \
#name, (void *)hook_##name, (void **)&entered.name \
    }

/* clang-format off */
ALIGNED(memalign, (size_t alignment, size_t size), (alignment, size), alignment)
ALIGNED(aligned_alloc, (size_t alignment, size_t size), (alignment, size), alignment)
ALIGNED(valloc, (size_t size), (size), cpu_page_bytes())
ALIGNED(pvalloc, (size_t size), (size), cpu_page_bytes())

static const struct binding bindings[MAX_SHARED_ENTRIES] = {
    ENTRY(malloc), ENTRY(calloc), ENTRY(free), ENTRY(realloc), ENTRY(posix_memalign),
    ENTRY(memalign), ENTRY(aligned_alloc), ENTRY(valloc), ENTRY(pvalloc),
};
/* clang-format on */

/* Of several names for one function, the first gets its hook. */
void shared_entries_list(struct attach_state *state)
{
    entered = next_allocator;
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        struct definition found = dynamic_find_in(entered.module, bindings[i].name);
        for (size_t n = 0; n < i; n++)
            if (state->entries[n].function == (uintptr_t)found.address)
                found.module = NULL;
        if (found.module != NULL)
            state->entries[i] = (struct shared_entry){.function = (uintptr_t)found.address,
                                                      .bytes = found.symbol->st_size};
    }
    state->entries_state = ENTRIES_LISTED;
}

/* The kernel's own choice may lie beyond gigabytes of heap. Above the loader there is a gap. */
static struct trampoline *map_in_reach(size_t bytes)
{
    for (uintptr_t i = 0; i <= MAX_PLACES; i++) {
        uintptr_t wanted = i > 0 ? page_floor(loader_extent.start) + i * PLACE_STEP_BYTES : 0;
        long mapped = sys_mmap((void *)wanted, bytes, PROT_READ | PROT_EXEC,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (sys_failed(mapped))
            break;
        uintptr_t slack = CPU_NEAR_JUMP_REACH - entered.extent.bytes - bytes;
        if ((uintptr_t)mapped - (entered.extent.start - slack) < 2 * slack)
            return (struct trampoline *)mapped;
        SYS(munmap, mapped, bytes);
    }
    return NULL;
}

void shared_entries_redirect(struct attach_state *state)
{
    size_t bytes = page_ceiling(sizeof(struct trampoline[MAX_SHARED_ENTRIES]));
    const struct shared_entry *entries = state->entries;
    struct trampoline *trampolines =
        state->entries_state == ENTRIES_PLANNED ? map_in_reach(bytes) : NULL;
    if (trampolines == NULL)
        return;
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        if (entries[i].function != 0 &&
            !trampoline_write(&trampolines[i], bindings[i].hook, &entries[i].moved, 0)) {
            SYS(munmap, trampolines, bytes);
            return;
        }
    }
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        uint8_t jump[CPU_MAX_JUMP_BYTES];
        uintptr_t address = (uintptr_t)entries[i].address;
        if (entries[i].function == 0)
            continue;
        *bindings[i].original = trampolines[i].original;
        patch_code(entered.module, address, jump,
                   cpu_encode_jump(jump, address, (uintptr_t)trampolines[i].to_hook));
    }
    tracer_memory_add_code(trampolines, bytes);
    state->entries_state = ENTRIES_PATCHED;
}
