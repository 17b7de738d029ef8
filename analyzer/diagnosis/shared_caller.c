#include "analyzer/diagnosis/shared_caller.h"

#include "analyzer/diagnosis/ranking.h"
#include "analyzer/query/stack_reader.h"

struct caller {
    json_t *site;
    GHashTable *callees;
    size_t last_row, depth; /* the latter is the greatest in any stack */
};

static void caller_free(void *data)
{
    struct caller *caller = data;
    json_decref(caller->site);
    g_hash_table_unref(caller->callees);
    g_free(caller);
}

static void add_figures(json_t *site, const json_t *row)
{
    const char *key;
    json_t *value;

    json_object_foreach (site, key, value) {
        int64_t sum;
        if (json_is_integer(value) && !g_str_equal(key, "stack_id") &&
            !g_str_has_prefix(key, "largest_") &&
            !__builtin_add_overflow(field_int(site, key), field_int(row, key), &sum))
            json_integer_set(value, sum);
    }
}

static void add_stack(GHashTable *callers, const struct stack *stack, const json_t *row,
                      size_t index)
{
    for (size_t i = stack->site; i < MIN(stack->count, stack->site + MOST_CALLER_DEPTH); i++) {
        const struct stack_frame *frame = &stack->frames[i];
        if (!frame->in_program || !frame->named)
            continue;
        if (g_str_equal(frame->function, "main") || g_str_equal(frame->function, "_start"))
            break;
        struct caller *caller = g_hash_table_lookup(callers, frame->function);
        if (caller == NULL) {
            caller = g_new0(struct caller, 1);
            *caller = (struct caller){json_deep_copy(row),
                                      g_hash_table_new(g_str_hash, g_str_equal), index, 0};
            json_object_set_new(caller->site, "function", json_text(frame->function));
            json_object_del(caller->site, "through");
            g_hash_table_insert(callers, (void *)frame->function, caller);
        } else if (caller->last_row != index) {
            add_figures(caller->site, row);
        }
        caller->last_row = index;
        caller->depth = MAX(caller->depth, i - stack->site);
        g_hash_table_add(caller->callees, (void *)stack->frames[stack->site].function);
    }
}

/* An inner function has no more bytes than its own callers. */
static bool is_further_in(const struct caller *caller, const struct caller *other)
{
    int64_t bytes = field_int(caller->site, "bytes"), other_bytes = field_int(other->site, "bytes");
    if (bytes != other_bytes)
        return bytes < other_bytes;
    return caller->depth != other->depth ? caller->depth < other->depth
                                         : g_strcmp0(field_text(caller->site, "function"),
                                                     field_text(other->site, "function")) < 0;
}

static json_t *innermost_with(GHashTable *callers, double least_bytes)
{
    const struct caller *best = NULL;
    GHashTableIter each;

    g_hash_table_iter_init(&each, callers);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct caller *caller = value;
        if ((double)field_int(caller->site, "bytes") > least_bytes &&
            g_hash_table_size(caller->callees) >= FEWEST_CALLEES &&
            (best == NULL || is_further_in(caller, best)))
            best = caller;
    }
    if (best == NULL)
        return NULL;
    json_object_set_new(best->site, "callees", json_integer(g_hash_table_size(best->callees)));
    return json_incref(best->site);
}

json_t *shared_caller(const struct moment *moment, const json_t *stacks)
{
    double bytes = 0;
    size_t index;
    json_t *row;

    json_array_foreach (stacks, index, row)
        bytes += (double)field_int(row, "bytes");
    g_autoptr(StackReader) reader = stack_reader_new(moment->db, moment->error);
    g_autoptr(GHashTable) callers =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, caller_free);

    json_array_foreach (stacks, index, row) {
        struct stack stack =
            stack_reader_read_mixed(reader, field_int(row, "stack_id"), moment->error);
        if (!stack_has_scripts(&stack))
            add_stack(callers, &stack, row, index);
    }
    return innermost_with(callers, bytes / MOST);
}
