#include "analyzer/gate/footprint.h"

#include "analyzer/gate/incidental.h"

const char *const site_kind_names[SITE_KINDS] = {"lost", "leaks", "unreleased_mappings", "growth",
                                                 "peak_sites"};

static void free_site(void *pointer)
{
    struct site *site = pointer;
    g_clear_pointer(&site->shares, g_array_unref);
    g_free(site);
}

struct footprint *footprint_new(void)
{
    struct footprint *footprint = g_new0(struct footprint, 1);
    for (int kind = 0; kind < SITE_KINDS; kind++)
        footprint->sites[kind] = identity_map_new(free_site);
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

int64_t footprint_count(const struct footprint *footprint, enum site_kind kind)
{
    g_autoptr(GPtrArray) sites = identity_map_values(footprint->sites[kind]);
    int64_t count = 0;
    for (guint i = 0; i < sites->len; i++)
        count += ((const struct site *)sites->pdata[i])->count;
    return count;
}

static void add_share(GTree *sites, GPtrArray *identity, const json_t *row, bool incidental)
{
    struct site *site = identity_map_entry(sites, g_ptr_array_ref(identity), sizeof *site);
    struct share share = {field_int(row, "process_id"), field_int(row, "stack_id"),
                          field_int(row, "bytes")};
    if (site->shares == NULL)
        site->shares = g_array_new(false, false, sizeof share);
    g_array_append_val(site->shares, share);
    /* An incidental stack stands for its site only where there is no other. */
    int64_t bytes = incidental ? 0 : share.bytes;
    site->incidental_bytes += share.bytes - bytes;
    site->bytes += bytes;
    site->count += incidental ? 0 : field_int(row, "count");
    site->leaked |= field_int(row, "leaked") != 0;
    if (site->stack_id == 0 || bytes > site->stack_bytes) {
        site->stack_id = share.stack_id;
        site->stack_bytes = bytes;
    }
}

struct measurement {
    struct footprint *run;
    struct stack_reader *stacks;
    GArray *suppressions;
};

static void add_row(const struct measurement *measurement, enum site_kind kind, const json_t *row,
                    GError **error)
{
    struct footprint *run = measurement->run;
    int64_t stack_id = field_int(row, "stack_id");
    struct leak leak = {
        .state = field_text(row, "state"),
        .call = field_text(row, "call"),
        .bytes = kind == SITE_GROWTH ? 0 : field_int(row, "bytes"),
    };
    struct stack stack = stack_reader_read_mixed(measurement->stacks, stack_id, error);
    g_autoptr(GPtrArray) identity = identity_of_stack(&stack);
    if (kind == SITE_PEAK) {
        add_share(run->sites[kind], identity, row, false);
        return;
    }
    if (stack_has_scripts(&stack)) {
        if (suppressions_apply(measurement->suppressions, &stack, &leak))
            return;
        stack = stack_reader_read(measurement->stacks, stack_id, error);
    }
    if ((kind == SITE_MAPPING && is_mapped_by_system(&stack)) ||
        suppressions_apply(measurement->suppressions, &stack, &leak))
        return;
    bool of_jit = is_of_jit(&stack);
    add_share(run->sites[kind], identity, row,
              of_jit || (kind == SITE_LEAK ? is_incidental_leak(&stack, field_int(row, "count"))
                                           : field_int(row, "incidental")));
    if (field_known(row, "state") && !field_is(row, "state", "reachable"))
        add_share(run->sites[SITE_LOST], identity, row, of_jit);
}

struct footprint *footprint_measure(sqlite3 *db, struct stack_reader *stacks, GArray *suppressions,
                                    GError **error)
{
    struct footprint *run = footprint_new();
    for (int kind = SITE_LEAK; kind < SITE_KINDS; kind++) {
        g_autoptr(sqlite3_stmt) rows = statement_prepare(
            db, SQL("gate/sites"), BIND(bind_text(":kind", site_kind_names[kind])), error);
        while (statement_step(rows, error)) {
            g_autoptr(json_t) row = row_to_json(rows);
            add_row(&(struct measurement){run, stacks, suppressions}, kind, row, error);
        }
    }
    run->debug_info = statement_int(db, SQL("gate/has_debug_info"), NULL, error);
    run->with_objects = statement_int(db, SQL("gate/has_objects"), NULL, error);
    run->scanned = statement_int(db, SQL("gate/has_scans"), NULL, error);
    run->totals = query_row(db, SQL("gate/totals"), NULL, error);
    return run;
}
