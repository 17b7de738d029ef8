#include "analyzer/export/formats.h"

#include <string.h>

#include "common/base/openmetrics.h"

/* The queries give each by its name without the prefix. A name that `top` also writes has the same
 * help there, or node_exporter would drop one file. */
static const struct family {
    const char *name, *help;
} families[] = {
    {"fragtrace_complete", "1 if no event of the process is missing."},
    {"fragtrace_sample_rate",
     "Above 1, figures about blocks are estimates from one page in this many."},
    {"fragtrace_virtual_bytes", "Everything mapped."},
    {"fragtrace_reserved_bytes", "Mapped without access."},
    {"fragtrace_private_bytes", "Private and writable."},
    {"fragtrace_resident_bytes", "In RAM."},
    {"fragtrace_live_bytes", "Requested by blocks not yet freed."},
    {"fragtrace_live_error_bytes", "How far off a sample's live bytes may be."},
    {"fragtrace_live_blocks", "Blocks not yet freed."},
    {"fragtrace_largest_free_bytes", "The largest mmap that would find room."},
    {"fragtrace_largest_heap_hole_bytes", "The largest free range inside a heap."},
    {"fragtrace_peak_resident_bytes", "The most in RAM during the run."},
    {"fragtrace_peak_live_bytes", "The most live during the run."},
    {"fragtrace_run_allocations", "Blocks allocated during the run."},
    {"fragtrace_run_allocated_bytes", "Requested during the run."},
    {"fragtrace_leaked_bytes", "Not freed when the process ended."},
    {"fragtrace_failures", "Allocations and mappings that failed during the run, by cause."},
    {"fragtrace_ledger_bytes", "Resident bytes by category."},
    {"fragtrace_holes", "Free ranges, by scope."},
    {"fragtrace_hole_bytes", "The length of free ranges, by scope."},
    {"fragtrace_site_live_bytes", "Live bytes by the function that allocated them."},
    {"fragtrace_site_pinned_bytes", "Free bytes that a function's blocks keep resident."},
    {"fragtrace_site_leaked_bytes", "Leaked bytes by the function that allocated them."},
    {"fragtrace_pool_capacity_bytes", "What a pool holds."},
    {"fragtrace_pool_used_bytes", "What a pool has handed out."},
};

GString *export_metrics(const struct profile *profile, GError **error)
{
    const struct parameter *ids = BIND(bind_int(":snapshot", profile->snapshot_id),
                                       bind_int(":process", profile->process_id));
    g_autoptr(GString) out = g_string_new(NULL);
    g_autoptr(json_t) process = query_row(profile->db, SQL("export/program"), ids, error);
    g_autoptr(json_t) totals = query_row(profile->db, SQL("export/totals"), ids, error);
    g_autoptr(json_t) labelled = query_rows(profile->db, SQL("export/labelled"), ids, error);

    /* The label is the program, not its pid, so that successive runs form one series. */
    g_autofree char *program = g_path_get_basename(process ? field_text(process, "path") : "");
    for (const struct family *family = families; family < families + G_N_ELEMENTS(families);
         family++) {
        const char *key = family->name + strlen("fragtrace_");
        size_t start = out->len, index;
        json_t *row;

        if (json_object_get(totals, key) != NULL && field_known(totals, key)) {
            openmetrics_gauge(out, family->name, family->help);
            openmetrics_sample(out, family->name, (const char *[]){"program", program, NULL},
                               field_int(totals, key));
        }
        json_array_foreach (labelled, index, row) {
            if (!field_is(row, "metric", key) || !field_known(row, "value"))
                continue;
            const char *labels[] = {"program", program, field_text(row, "label"),
                                    field_text(row, "label_value"), NULL};
            if (out->len == start)
                openmetrics_gauge(out, family->name, family->help);
            openmetrics_sample(out, family->name, labels, field_int(row, "value"));
        }
    }
    openmetrics_end(out);
    return *error == NULL ? g_steal_pointer(&out) : NULL;
}
