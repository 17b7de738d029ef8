#include "analyzer/query/metrics.h"

#include "analyzer/export/formats.h"

/* The queries give each metric by its key. The label is the program, not its pid, so that
 * successive runs form one series. */
GString *export_metrics(const struct profile *profile, GError **error)
{
    const struct parameter *ids = BIND(bind_int(":snapshot", profile->snapshot_id),
                                       bind_int(":process", profile->process_id));
    g_autoptr(json_t) process = query_row(profile->db, SQL("export/program"), ids, error);
    g_autoptr(json_t) totals = query_row(profile->db, SQL("export/totals"), ids, error);
    g_autoptr(json_t) service = query_row(profile->db, SQL("export/service"), ids, error);
    g_autoptr(json_t) labelled = query_rows(
        profile->db, SQL("export/labelled"),
        BIND(bind_int(":snapshot", profile->snapshot_id), bind_int(":process", profile->process_id),
             bind_int(":cgroup_ns", field_int(service, "cgroup_ns"))),
        error);
    if (*error != NULL)
        return NULL;

    g_autofree char *program =
        metrics_program(field_text(process, "command"), field_text(process, "executable"));
    g_autoptr(Metrics) metrics = metrics_new();
    metrics_add_all(metrics, "", totals, (const char *[]){"program", program, NULL});
    metrics_add_all(metrics, "", service, (const char *[]){"program", program, NULL});
    FOR_EACH_ITEM (row, labelled) {
        const char *labels[] = {"program", program, field_text(row, "label"),
                                field_text(row, "label_value"), NULL};
        if (field_known(row, "value"))
            metrics_add(metrics, field_text(row, "metric"), labels, field_int(row, "value"));
    }
    GString *out = g_string_new(NULL);
    metrics_append(metrics, out);
    return out;
}
