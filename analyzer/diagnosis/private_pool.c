#include "analyzer/diagnosis/private_pool.h"

#include "common/base/text.h"

/* mimalloc, except 3.0, asks for addresses in this range, which the kernel never chooses. */
#define MIMALLOC_LOWEST (INT64_C(2) << 40)
#define MIMALLOC_HIGHEST (INT64_C(32) << 40)

/* A build's prefix goes before jemalloc's own functions, and in capitals before its variable. */
static bool recognise_function(struct private_pool *pool, const char *function)
{
    g_auto(GStrv) parts = g_regex_split_simple(
        "^(\\w*?)(?:private_)?je_(?:pages_map|extent_alloc|ehooks_default_alloc)", function, 0, 0);

    if (g_strv_length(parts) > 1) {
        pool->allocator = &allocator_descriptors[ALLOCATOR_JEMALLOC];
        pool->prefix = text_kept(g_ascii_strup(parts[1], -1));
    } else if (g_regex_match_simple("^_?mi_(os|prim|arenas?|segment)_", function, 0, 0)) {
        pool->allocator = &allocator_descriptors[ALLOCATOR_MIMALLOC];
    }
    return pool->allocator != NULL;
}

/* A runtime with a collected heap chooses addresses of its own. */
static struct private_pool recognise(const struct moment *moment, struct stack stack,
                                     int64_t address)
{
    const struct allocator_descriptor *mimalloc = &allocator_descriptors[ALLOCATOR_MIMALLOC];
    struct private_pool pool = {.prefix = ""};
    size_t first = 0;

    while (first < stack.count && stack.frames[first].in_system)
        first++;
    for (size_t i = first; i < stack.count && !recognise_function(&pool, stack.frames[i].function);)
        i++;
    if (pool.allocator == NULL && first < stack.count && !stack.frames[first].named &&
        (allocator_of_library(stack.frames[first].module) == mimalloc ||
         (address >= MIMALLOC_LOWEST && address < MIMALLOC_HIGHEST &&
          (moment->runtime == NULL || !moment->runtime->collected))))
        pool.allocator = mimalloc;
    if (pool.allocator != NULL)
        pool.library = text_kept(g_path_get_basename(stack.frames[first].module));
    return pool;
}

struct private_pool private_pool_find(const struct moment *moment)
{
    g_autoptr(json_t) rows = moment_rows(moment, SQL("runtimes/mapping_stacks"), 0);
    struct private_pool pool = {0};

    FOR_EACH_ITEM (row, rows) {
        int64_t stack_id = field_int(row, "stack_id"), beside[2];
        struct private_pool each =
            recognise(moment, life_stack(moment->life, stack_id), field_int(row, "address"));
        if (each.allocator == NULL ||
            (pool.allocator != NULL &&
             (each.allocator != pool.allocator || each.library != pool.library)))
            continue;
        if (pool.allocator == NULL) {
            pool = each;
            moment_figures(moment, SQL("runtimes/blocks_beside"), stack_id, beside, sizeof beside);
            pool.beside_bytes = beside[0];
            pool.most_beside_bytes = beside[1];
        }
        pool.bytes += field_int(row, "bytes");
    }
    pool.purges_at_once =
        pool.allocator != NULL &&
        allocator_setting_is_applied(&allocator_release(pool.allocator, NULL)->purge,
                                     field_text(moment->process, "allocator_settings"));
    return pool;
}
