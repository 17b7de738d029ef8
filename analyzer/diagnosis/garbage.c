#include "analyzer/diagnosis/garbage.h"

const struct runtime_memory *runtime_memory_of(const struct moment *moment, int64_t stack_id)
{
    if (moment->runtime == NULL || moment->runtime->memories[0].name == NULL)
        return NULL;
    struct stack stack = life_stack(moment->life, stack_id);

    for (size_t i = 0; i < stack.count; i++) {
        for (const struct runtime_memory *each = moment->runtime->memories; each->name; each++) {
            if (g_regex_match_simple(each->function, stack.frames[i].function, 0, 0))
                return each;
        }
    }
    return NULL;
}

/* A runtime frees its compiler's and its own blocks in batches too. */
static bool is_freed_by_collector(const struct moment *moment, const json_t *row)
{
    const struct runtime_memory *memory = runtime_memory_of(moment, field_int(row, "stack_id"));

    return memory != NULL ? memory->is_collected : field_int(row, "has_script");
}

json_t *garbage_stacks(const struct moment *moment)
{
    const struct runtime *runtime = moment->runtime;
    if (runtime == NULL || runtime->collect == NULL)
        return json_array();
    if (runtime->counts_references)
        return moment_rows(moment,
                           moment->known & KNOWN_SCAN ? SQL("runtimes/scanned_garbage")
                                                      : SQL("runtimes/collected_places"),
                           0);
    json_t *rows = moment_rows(moment, SQL("runtimes/piled_up"), 0);

    for (size_t i = json_array_size(rows); i-- > 0;) {
        if (!is_freed_by_collector(moment, json_array_get(rows, i)))
            json_array_remove(rows, i);
    }
    return rows;
}

int64_t garbage_bytes(const struct moment *moment)
{
    g_autoptr(json_t) stacks = garbage_stacks(moment);
    int64_t bytes = 0;

    for (size_t i = 0; i < json_array_size(stacks); i++)
        bytes += field_int(json_array_get(stacks, i), "bytes");
    return bytes;
}
