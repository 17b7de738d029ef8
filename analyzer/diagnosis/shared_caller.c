#include "analyzer/diagnosis/shared_caller.h"

#include "analyzer/diagnosis/ranking.h"

void caller_free(void *caller)
{
    g_ptr_array_unref(((struct caller *)caller)->rows);
    g_hash_table_unref(((struct caller *)caller)->callees);
    g_free(caller);
}

static void add_stack(GHashTable *callers, const struct stack *stack, struct stack_row *row)
{
    for (size_t i = stack->site; i < MIN(stack->count, stack->site + MOST_CALLER_DEPTH); i++) {
        const struct stack_frame *frame = &stack->frames[i];
        if (!frame->in_program || !frame->named)
            continue;
        if (g_str_equal(frame->function, "main") || g_str_equal(frame->function, "_start"))
            break;
        struct caller *caller = g_hash_table_lookup(callers, frame->function);
        if (caller == NULL) {
            caller = g_new(struct caller, 1);
            *caller = (struct caller){frame->function, g_ptr_array_new(),
                                      g_hash_table_new(NULL, NULL), 0, 0};
            g_hash_table_insert(callers, (void *)frame->function, caller);
        }
        if (caller->rows->len == 0 || caller->rows->pdata[caller->rows->len - 1] != row) {
            g_ptr_array_add(caller->rows, row);
            caller->bytes += row->figures[0];
        }
        caller->depth = MAX(caller->depth, i - stack->site);
        g_hash_table_add(caller->callees, (void *)stack->frames[stack->site].function);
    }
}

/* An inner function has no more bytes than its own callers. */
static bool is_further_in(const struct caller *a, const struct caller *b)
{
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes;
    return a->depth != b->depth ? a->depth < b->depth : g_strcmp0(a->function, b->function) < 0;
}

static int by_bytes(const void *left, const void *right)
{
    const struct stack_row *a = left, *b = right;
    return (a->figures[0] < b->figures[0]) - (a->figures[0] > b->figures[0]);
}

struct caller *shared_caller(const struct moment *moment, GArray *rows, int64_t largest_bytes)
{
    double bytes = 0, read_bytes = 0;

    for (guint i = 0; i < rows->len; i++)
        bytes += g_array_index(rows, struct stack_row, i).figures[0];
    if ((double)largest_bytes >= bytes / MUCH)
        return NULL;
    g_autoptr(GHashTable) callers =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, caller_free);
    struct caller *best = NULL, *caller;
    GHashTableIter each;

    g_array_sort(rows, by_bytes);
    for (guint i = 0; i < MIN(rows->len, MOST_STACKS_READ); i++) {
        struct stack_row *row = &g_array_index(rows, struct stack_row, i);
        struct stack stack =
            stack_reader_read_mixed(moment->life->reader, row->stack_id, moment->error);
        read_bytes += row->figures[0];
        if (!stack_has_scripts(&stack)) /* a script's line says more than any native caller */
            add_stack(callers, &stack, row);
    }
    g_hash_table_iter_init(&each, callers);
    while (g_hash_table_iter_next(&each, NULL, (void **)&caller)) {
        if (caller->bytes > read_bytes / MOST &&
            g_hash_table_size(caller->callees) >= FEWEST_CALLEES &&
            (best == NULL || is_further_in(caller, best)))
            best = caller;
    }
    if (best != NULL)
        g_hash_table_steal(callers, best->function);
    return best;
}
