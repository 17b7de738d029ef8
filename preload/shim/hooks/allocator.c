#include "preload/shim/hooks/allocator.h"

#include "schema/allocators.h"

struct allocator next_allocator, libc_allocator, extended_allocator;
bool program_has_malloc;
void *(*program_realloc)(void *, size_t);

/* NULL for a module that is none of the well-known allocators. */
static const char *family_of(const struct link_map *module)
{
    FOR_EACH_ALLOCATOR (each) {
        if (each->symbol != NULL && dynamic_find_in(module, each->symbol).module != NULL)
            return each->name;
    }
    return module == libc_module ? allocator_descriptors[ALLOCATOR_GLIBC].name : NULL;
}

/* What the allocator lacks falls to the next module that has it, as it would untraced. */
static void *function_of(const struct link_map *module, const char *name)
{
    void *own = dynamic_find_in(module, name).address;
    return own != NULL ? own : dynamic_find_next(name).address;
}

static void fill(struct allocator *allocator, const struct link_map *module)
{
    *allocator = (struct allocator){
        .malloc = function_of(module, "malloc"),
        .free = function_of(module, "free"),
        .calloc = function_of(module, "calloc"),
        .realloc = function_of(module, "realloc"),
        .usable_size = dynamic_find_in(module, "malloc_usable_size").address,
        .is_glibc = module == libc_module,
        .is_known = family_of(module) != NULL,
        .posix_memalign = function_of(module, "posix_memalign"),
        .aligned_alloc = function_of(module, "aligned_alloc"),
        .memalign = function_of(module, "memalign"),
        .valloc = function_of(module, "valloc"),
        .pvalloc = function_of(module, "pvalloc"),
        .module = module,
        .extent = loaded_extent(module),
    };
    /* A sanitizer aborts when asked about a block from before its own start-up, and glibc's
     * checking allocator when asked about a damaged one, which is for free to report. */
    if (dynamic_find_in(module, "__sanitizer_get_allocated_size").module != NULL ||
        (module != libc_module && dynamic_find_in(module, "mcheck").module != NULL))
        allocator->usable_size = NULL;
}

static void describe(struct join_request *description, const struct link_map *module)
{
    const char *slash = strrchr(module->l_name, '/'), *name = family_of(module);
    if (name == NULL)
        name = slash != NULL ? slash + 1 : module->l_name;
    strncpy(description->allocator, name, sizeof description->allocator - 1);
    strncpy(description->path, module->l_name, sizeof description->path - 1);
}

static bool find_mimalloc_beside(void)
{
    const struct link_map *module = dynamic_find_first("mi_malloc").module;
    if (module == NULL || module == _r_debug.r_map ||
        dynamic_find_in(module, "malloc").module != NULL)
        return false;
    extended_allocator = (struct allocator){
        .usable_size = dynamic_find_in(module, "mi_usable_size").address,
        .is_known = true,
        .module = module,
        .extent = loaded_extent(module),
    };
    return true;
}

void allocator_find(struct join_request *description)
{
    const struct link_map *first = dynamic_find_first("malloc").module;
    const struct link_map *next = dynamic_find_next("malloc").module;
    program_has_malloc = first == _r_debug.r_map;
    /* An unknown library ahead of the shim may be a wrapper that calls it, so is left alone. */
    bool taken_over = first != shim_module && !program_has_malloc && family_of(first) != NULL;
    bool hidden = first != shim_module && !taken_over;
    fill(&next_allocator, taken_over ? first : next);
    fill(&libc_allocator, libc_module);
    describe(description, first == shim_module ? next : first);
    extended_allocator = next_allocator;
    if (!hidden && next_allocator.is_glibc && find_mimalloc_beside())
        description->flags |= TRACE_PROCESS_TWO_ALLOCATORS;
    if (hidden) {
        description->flags |= TRACE_PROCESS_BLOCKS_HIDDEN;
        program_realloc = dynamic_find_in(first, "realloc").address;
    }
}
