#include "analyzer/live/tree_reading.h"

#include <inttypes.h>

#include "analyzer/live/reading.h"
#include "common/base/table.h"
#include "common/base/terminal.h"

void tree_reading_append_lines(const json_t *reading, GString *out)
{
    const json_t *cgroup = json_object_get(reading, "cgroup");
    g_string_append_printf(out, "total time_ns=%" PRId64 " ", field_int(reading, "time_ns"));
    reading_append_numbers(json_object_get(reading, "total"), out);
    if (json_is_object(cgroup)) {
        g_string_append(out, "cgroup ");
        reading_append_numbers(cgroup, out);
        g_string_append(out, "ledger ");
        reading_append_numbers(json_object_get(cgroup, "ledger"), out);
    }
    FOR_EACH_ITEM (process, json_object_get(reading, "processes"))
        reading_append_lines(process, out);
}

static void append_cgroup(const json_t *cgroup, size_t columns, GString *out)
{
    g_string_append_printf(out, "cgroup: %s", field_size(cgroup, "charged_bytes").text);
    if (field_known(cgroup, "limit_bytes"))
        g_string_append_printf(out, " of %s", field_size(cgroup, "limit_bytes").text);
    g_string_append_printf(out, ", working set %s, swap %s, %s killed for memory\n",
                           field_size(cgroup, "working_set_bytes").text,
                           field_size(cgroup, "swap_bytes").text,
                           field_count(cgroup, "oom_kills").text);
    json_t *ledger = json_object_get(cgroup, "ledger"), *bytes;
    g_autofree char *alignment = g_strnfill(json_object_size(ledger), 'r');
    g_autoptr(Table) table = table_new(alignment);
    const char *category;
    table_start_heading(table);
    json_object_foreach (ledger, category, bytes)
        table_cell(table, category);
    json_object_foreach (ledger, category, bytes)
        table_cell(table, field_size(ledger, category).text);
    table_append(table, out, 2, columns);
}

static int most_resident_first(const void *left, const void *right)
{
    int64_t a = field_int(*(const json_t *const *)left, "resident_bytes");
    int64_t b = field_int(*(const json_t *const *)right, "resident_bytes");
    return (a < b) - (a > b);
}

/* The resident size that the process had in `first`; 0 if it has begun since. */
static int64_t resident_at_first(const json_t *first, int64_t pid)
{
    FOR_EACH_ITEM (process, json_object_get(first, "processes")) {
        if (field_int(process, "pid") == pid)
            return field_int(process, "resident_bytes");
    }
    return 0;
}

static void add_row(struct table *table, const char *pid, const json_t *figures,
                    int64_t resident_before, bool is_estimate, const char *command)
{
    int64_t change = field_int(figures, "resident_bytes") - resident_before;
    const char *mark = is_estimate ? ESTIMATE_MARK : "";
    g_autofree char *signed_change =
        g_strconcat(change > 0 ? "+" : "", human_size(change).text, NULL);
    g_autofree char *live = g_strconcat(mark, field_size(figures, "live_usable_bytes").text, NULL);
    g_autofree char *rate =
        g_strconcat(mark, field_count(figures, "allocations_per_second").text, NULL);
    table_row(table, pid, field_size(figures, "resident_bytes").text,
              change != 0 ? signed_change : NULL, live, rate, command);
}

/* The total comes first, since a long list is cut at the foot of the screen. */
static void append_processes(const json_t *reading, const json_t *first, size_t columns,
                             GString *out)
{
    const json_t *processes = json_object_get(reading, "processes");
    bool is_estimate = field_int(json_array_get(processes, 0), "sample_rate") > 1;
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(processes); i++)
        g_ptr_array_add(sorted, json_array_get(processes, i));
    g_ptr_array_sort(sorted, most_resident_first);

    g_autoptr(Table) table = table_new("rrrrrs");
    table_heading(table, "pid", "resident", "change", "live (usable)", "allocations/s", "command");
    add_row(table, "total", json_object_get(reading, "total"),
            field_int(json_object_get(first, "total"), "resident_bytes"), is_estimate, NULL);
    for (guint i = 0; i < sorted->len; i++) {
        int64_t pid = field_int(sorted->pdata[i], "pid");
        g_autofree char *number = g_strdup_printf("%" PRId64, pid);
        add_row(table, number, sorted->pdata[i], resident_at_first(first, pid), is_estimate,
                field_text(sorted->pdata[i], "command"));
    }
    table_append(table, out, 0, columns);
}

void tree_reading_append_screen(const json_t *reading, const json_t *first, size_t columns,
                                GString *out)
{
    const json_t *total = json_object_get(reading, "total");
    const json_t *cgroup = json_object_get(reading, "cgroup");
    int64_t count = field_int(total, "processes");
    g_string_append_printf(out, "%s%s %s: %s%s (PSS: shared memory counts once), at %s\n",
                           style(STYLE_BOLD), human_count(count).text,
                           count == 1 ? "process" : "processes",
                           field_size(total, "pss_bytes").text, style(STYLE_RESET),
                           human_time(field_int(reading, "time_ns")).text);
    if (json_is_object(cgroup))
        append_cgroup(cgroup, columns, out);
    g_string_append_c(out, '\n');
    append_processes(reading, first, columns, out);
}

void tree_reading_append_metrics(const json_t *reading, const char *service, GString *out)
{
    const json_t *processes = json_object_get(reading, "processes");
    const json_t *cgroup = json_object_get(reading, "cgroup");
    const char *const whole[] = {"service", service, NULL}, *category;
    g_autoptr(Metrics) metrics = metrics_new();
    size_t index;
    json_t *each;
    metrics_add(metrics, "up", whole, json_array_size(processes) > 0);
    metrics_add_all(metrics, "tree_", json_object_get(reading, "total"), whole);
    metrics_add_all(metrics, "cgroup_", cgroup, whole);
    json_object_foreach (json_object_get(cgroup, "ledger"), category, each) {
        metrics_add(metrics, "cgroup_ledger_bytes",
                    (const char *[]){"service", service, "category", category, NULL},
                    json_integer_value(each));
    }
    json_array_foreach (processes, index, each) {
        g_autofree char *worker = g_strdup_printf("%" PRId64, field_int(each, "worker"));
        reading_add_metrics(each,
                            (const char *[]){"service", service, "program",
                                             field_text(each, "program"), "worker", worker, NULL},
                            metrics);
    }
    metrics_append(metrics, out);
}
