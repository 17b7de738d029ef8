/* The line with which the report of several processes opens. */
#include "analyzer/report/tables.h"
#include "common/base/text.h"

void append_tree_total(GString *out, const json_t *report, size_t columns)
{
    const json_t *tree = json_object_get(report, "tree");

    if (!json_is_object(tree))
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "All %s processes: %s", field_count(tree, "processes").text,
                    field_size(tree, "pss_bytes").text);
    if (field_int(tree, "time_ns") > 0) /* `inspect` has no clock */
        g_string_append_printf(text, " after %s", human_time(field_int(tree, "time_ns")).text);
    g_string_append(text, " (PSS: shared memory counts once).");
    if (field_int(tree, "ring_bytes") > field_int(tree, "pss_bytes") / 50)
        g_string_append_printf(text, " About %s of that is the tracer's.",
                               field_size(tree, "ring_bytes").text);
    if (field_int(tree, "peak_pss_bytes") / 11 > field_int(tree, "pss_bytes") / 10)
        g_string_append_printf(text, " The highest total was %s, after %s.",
                               field_size(tree, "peak_pss_bytes").text,
                               human_time(field_int(tree, "peak_ns")).text);
    append_wrapped(out, text->str, 2, columns);
    g_string_append_c(out, '\n');
}
