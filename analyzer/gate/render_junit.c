#include "analyzer/gate/render.h"
#include "common/base/text.h"

static void append_lines(GString *out, const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    for (char **line = lines; *line != NULL; line++) {
        g_autofree char *safe = text_for_xml(*line);
        g_string_append_printf(out, "%s%s", safe, line[1] != NULL ? "\n" : "");
    }
}

/* `element` is "failure" or "error", or NULL for a case that passed. */
static void append_case(GString *out, const char *name, const char *element, const char *message,
                        const char *details)
{
    g_string_append_printf(out, "    <testcase classname=\"fragtrace\" name=\"%s\" time=\"0\"",
                           name);
    if (element == NULL) {
        g_string_append(out, "/>\n");
        return;
    }
    g_autofree char *safe = text_for_xml(message);
    g_string_append_printf(out, ">\n      <%s message=\"%s\" type=\"%s\">%s\n", element, safe, name,
                           safe);
    append_lines(out, details);
    g_string_append_printf(out, "</%s>\n    </testcase>\n", element);
}

static void append_checks(GString *out, const json_t *result)
{
    int queries = 0;
    size_t index;
    json_t *check;
    json_array_foreach (json_object_get(result, "checks"), index, check) {
        bool passed = field_int(check, "passed");
        /* CI systems merge cases of one name. */
        g_autofree char *name = field_is(check, "name", "sql")
                                    ? g_strdup_printf("sql_%d", ++queries)
                                    : g_strdup(field_text(check, "name"));
        g_autoptr(GString) details = g_string_new(NULL);
        render_details(details, check, 0);
        if (field_known(result, "accept_command")) {
            g_autofree char *command = text_for_terminal(field_text(result, "accept_command"));
            g_string_append_printf(details, "To accept a new baseline: %s\n", command);
        }
        append_case(out, name, passed ? NULL : "failure", field_text(check, "message"),
                    details->str);
    }
}

void render_junit(GString *out, const json_t *result)
{
    g_autoptr(GPtrArray) remarks = render_remarks(result);
    g_ptr_array_add(remarks, NULL);
    g_autofree char *all_remarks = g_strjoinv("\n", (char **)remarks->pdata);
    const char *reason =
        json_string_value(json_array_get(json_object_get(result, "cannot_tell"), 0));

    g_autoptr(GString) cases = g_string_new(NULL);
    append_case(cases, "complete_trace", reason != NULL ? "error" : NULL, reason, all_remarks);
    append_checks(cases, result);
    g_autofree char *counts = g_strdup_printf(
        "name=\"fragtrace check\" tests=\"%zu\" failures=\"%zu\" errors=\"%d\"",
        result_count(result, "checks") + 1, result_failures(result, ""), reason != NULL);
    g_string_append_printf(out,
                           "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n"
                           "  <testsuite %s time=\"0\">\n%s    <system-out>",
                           counts, counts, cases->str);
    append_lines(out, all_remarks);
    g_string_append(out, "</system-out>\n  </testsuite>\n</testsuites>\n");
}
