#include "analyzer/gate/footprint.h"

/* glibc keeps this many finished threads' tables at most, with the stacks that it caches. */
enum { MAX_CACHED_THREADS = 64 };

const char *const site_kind_names[SITE_KINDS] = {"leaks", "unreleased_mappings", "growth"};

struct footprint *footprint_new(void)
{
    struct footprint *footprint = g_new0(struct footprint, 1);
    for (int kind = 0; kind < SITE_KINDS; kind++)
        footprint->sites[kind] = identity_map_new(g_free);
    return footprint;
}

void footprint_free(struct footprint *footprint)
{
    for (int kind = 0; kind < SITE_KINDS; kind++)
        g_tree_unref(footprint->sites[kind]);
    json_decref(footprint->totals);
    g_free(footprint);
}

int64_t footprint_bytes(const struct footprint *footprint, enum site_kind kind,
                        bool with_incidental)
{
    g_autoptr(GPtrArray) sites = identity_map_values(footprint->sites[kind]);
    int64_t bytes = 0;
    for (guint i = 0; i < sites->len; i++) {
        const struct site *site = sites->pdata[i];
        bytes += site->bytes + (with_incidental ? site->incidental_bytes : 0);
    }
    return bytes;
}

static bool is_inside(const struct stack *stack, const char *system_function)
{
    for (size_t i = 0; i < stack->count && stack->frames[i].in_system; i++) {
        if (g_str_has_suffix(stack->frames[i].function, system_function))
            return true;
    }
    return false;
}

/* A stream's buffer is 1 KiB on a terminal and 4 KiB on a pipe, and belongs to whoever prints
 * first. How many finished threads libc caches depends on their timing. */
static bool is_incidental_leak(const struct stack *stack, int64_t blocks)
{
    return (blocks == 1 && is_inside(stack, "file_doallocate")) ||
           (blocks <= MAX_CACHED_THREADS && is_inside(stack, "_dl_allocate_tls"));
}

/* libc keeps locales and threads' stacks mapped, and the program has no way to release them. */
static bool is_mapped_by_system(const struct stack *stack)
{
    size_t caller = 0;
    while (caller < stack->count && stack->frames[caller].in_system &&
           g_str_has_suffix(stack->frames[caller].function, "sbrk"))
        caller++;
    return caller < stack->count && stack->frames[caller].in_system;
}

static void add_row(GTree *sites, enum site_kind kind, const struct stack *stack, const json_t *row)
{
    struct site *site = identity_map_entry(sites, identity_of_stack(stack), sizeof *site);
    int64_t bytes = field_int(row, "bytes"), count = field_int(row, "count");
    if (kind == SITE_LEAK ? is_incidental_leak(stack, count) : field_int(row, "incidental")) {
        site->incidental_bytes += bytes;
        /* An incidental stack stands for its site only where there is no other. */
        bytes = count = 0;
    }
    site->bytes += bytes;
    site->count += count;
    site->leaked |= field_int(row, "leaked") != 0;
    if (site->stack_id == 0 || bytes > site->stack_bytes) {
        site->stack_id = field_int(row, "stack_id");
        site->stack_bytes = bytes;
    }
}

struct footprint *footprint_measure(sqlite3 *db, struct stack_reader *stacks, GArray *suppressions,
                                    GError **error)
{
    struct footprint *run = footprint_new();
    for (int kind = 0; kind < SITE_KINDS; kind++) {
        g_autoptr(sqlite3_stmt) rows = statement_prepare(
            db, SQL("gate/sites"), BIND(bind_text(":kind", site_kind_names[kind])), error);
        while (statement_step(rows, error)) {
            g_autoptr(json_t) row = row_to_json(rows);
            struct stack stack = stack_reader_read(stacks, field_int(row, "stack_id"), error);
            int64_t bytes = kind == SITE_GROWTH ? 0 : field_int(row, "bytes");
            if (!(kind == SITE_MAPPING && is_mapped_by_system(&stack)) &&
                !suppressions_apply(suppressions, &stack, bytes))
                add_row(run->sites[kind], kind, &stack, row);
        }
    }
    g_autoptr(json_t) lacking = query_row(db, SQL("gate/missing_debug_info"), NULL, error);
    run->debug_info = lacking == NULL;
    run->totals = query_row(db, SQL("gate/totals"), NULL, error);
    return run;
}
