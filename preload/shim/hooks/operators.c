/* C++'s operators new and delete.
 *
 * They are not exported: that would override the operators of a library loaded later, and give a C
 * program names that it does not have. Where the allocator defines them, all twenty are rebound.
 * The C++ runtime's all end in malloc and free, so only its two basic forms are, which records the
 * size as asked and saves unwinding a frame. Anyone else's are seen through what they call.
 */
#include "preload/shim/hooks/hooks.h"
#include "preload/shim/hooks/shapes.h"
#include "preload/wire/entry_points.h"

/* clang-format off */
ALLOCATING(new, RING_MALLOC, a, 0)
ALLOCATING(new_nothrow, RING_MALLOC, a, 0)
ALLOCATING(new_aligned, RING_ALIGNED, a, b)
ALLOCATING(new_aligned_nothrow, RING_ALIGNED, a, b)
ALLOCATING(new_array, RING_MALLOC, a, 0)
ALLOCATING(new_array_nothrow, RING_MALLOC, a, 0)
ALLOCATING(new_array_aligned, RING_ALIGNED, a, b)
ALLOCATING(new_array_aligned_nothrow, RING_ALIGNED, a, b)
RELEASING(delete)
RELEASING(delete_nothrow)
RELEASING(delete_sized)
RELEASING(delete_aligned)
RELEASING(delete_aligned_nothrow)
RELEASING(delete_sized_aligned)
RELEASING(delete_array)
RELEASING(delete_array_nothrow)
RELEASING(delete_array_sized)
RELEASING(delete_array_aligned)
RELEASING(delete_array_aligned_nothrow)
RELEASING(delete_array_sized_aligned)

#define LIST(name, symbol) BINDING_AS(name, symbol),
static const struct binding allocator_operators[] = {OPERATORS(LIST)};
const struct binding_list operator_hooks = {allocator_operators, COUNT_OF(allocator_operators)};
/* clang-format on */

static void *(*real_runtime_new)(size_t);
static void *(*real_runtime_new_aligned)(size_t, size_t);

/* On failure the runtime's own operator tries again: it knows about new-handlers and bad_alloc. */
static void *hook_runtime_new(size_t size)
{
    struct call call = {CALLER, &next_allocator, RING_MALLOC, size, 0};
    allocation_begin();
    void *block = next_allocator.malloc(size != 0 ? size : 1);
    if (LIKELY(block != NULL))
        return allocation_end(&call, block);
    self.in_allocator--;
    return real_runtime_new(size);
}

static void *hook_runtime_new_aligned(size_t size, size_t alignment)
{
    struct call call = {CALLER, &next_allocator, RING_ALIGNED, size, alignment};
    size_t rounded = ((size != 0 ? size : 1) + alignment - 1) & ~(alignment - 1);
    bool valid = alignment >= sizeof(void *) && (alignment & (alignment - 1)) == 0;
    allocation_begin();
    void *block =
        valid && rounded >= size ? next_allocator.aligned_alloc(alignment, rounded) : NULL;
    if (LIKELY(block != NULL))
        return allocation_end(&call, block);
    self.in_allocator--;
    return real_runtime_new_aligned(size, alignment);
}

static bool is_cxx_runtime(const struct link_map *module)
{
    return strstr(module->l_name, "/libstdc++.so") != NULL ||
           strstr(module->l_name, "/libc++.so") != NULL ||
           strstr(module->l_name, "/libc++abi.so") != NULL;
}

void operators_redirect(void)
{
    static const struct binding runtime_operators[] = {
        BINDING_AS(runtime_new, "_Znw" MANGLED_SIZE),
        BINDING_AS(runtime_new_aligned, "_Znw" MANGLED_SIZE MANGLED_ALIGN),
    };
    if (!next_allocator.is_glibc)
        patch_everywhere(next_allocator.module, allocator_operators, COUNT_OF(allocator_operators));
    const struct link_map *runtime = dynamic_find_next("_Znw" MANGLED_SIZE MANGLED_ALIGN).module;
    if (runtime != NULL && is_cxx_runtime(runtime))
        patch_everywhere(runtime, runtime_operators, COUNT_OF(runtime_operators));
}
