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

struct suite {
    GString *cases;
    char *class_name; /* CI systems merge the cases that agree in this and their name */
    size_t tests, failures;
};

/* `element` is "failure" or "error", or NULL for a case that passed. */
static void add_case(struct suite *suite, const char *name, const char *element,
                     const char *message, const char *details)
{
    g_autofree char *safe_name = text_for_xml(name), *safe = text_for_xml(message);
    suite->tests++;
    suite->failures += g_strcmp0(element, "failure") == 0;
    g_string_append_printf(suite->cases, "    <testcase classname=\"%s\" name=\"%s\" time=\"0\"",
                           suite->class_name, safe_name);
    if (element == NULL) {
        g_string_append(suite->cases, "/>\n");
        return;
    }
    g_string_append_printf(suite->cases, ">\n      <%s message=\"%s\" type=\"%s\">%s\n", element,
                           safe, safe_name, safe);
    append_lines(suite->cases, details);
    g_string_append_printf(suite->cases, "</%s>\n    </testcase>\n", element);
}

static bool has_command(const json_t *site, const char *command)
{
    FOR_EACH_ITEM (process, json_object_get(site, "processes")) {
        if (field_is(process, "command", command))
            return true;
    }
    return false;
}

static void add_command(struct suite *suite, const json_t *check, const char *command)
{
    g_autofree char *name = g_strdup_printf("%s: %s", field_text(check, "name"), command);
    g_autoptr(GString) details = g_string_new(NULL);
    const char *message = NULL;
    FOR_EACH_ITEM (site, json_object_get(check, "sites")) {
        if (!has_command(site, command))
            continue;
        message = message != NULL ? message : field_text(site, "message");
        render_site(details, site, command, 0);
    }
    add_case(suite, name, "failure", message, details->str);
}

/* A case for each command line that has a part in a failing site. */
static void add_commands(struct suite *suite, const json_t *check)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    FOR_EACH_ITEM (site, json_object_get(check, "sites")) {
        FOR_EACH_ITEM (process, json_object_get(site, "processes")) {
            const char *command = field_text(process, "command");
            if (g_hash_table_add(seen, (char *)command))
                add_command(suite, check, command);
        }
    }
}

static void add_checks(struct suite *suite, const json_t *result)
{
    int queries = 0;
    FOR_EACH_ITEM (check, json_object_get(result, "checks")) {
        const char *test = json_string_value(json_object_get(check, "test"));
        g_autofree char *name = field_is(check, "name", "sql")
                                    ? g_strdup_printf("sql_%d", ++queries)
                                    : g_strjoin(": ", field_text(check, "name"), test, NULL);
        g_autoptr(GString) details = g_string_new(NULL);
        render_details(details, check, 0);
        if (field_known(result, "accept_command")) {
            g_autofree char *command = render_shared_accept_command(result);
            g_string_append_printf(details, "To accept a new baseline: %s\n", command);
        }
        add_case(suite, name, field_int(check, "passed") ? NULL : "failure",
                 field_text(check, "message"), details->str);
        add_commands(suite, check);
    }
}

void render_junit(GString *out, const json_t *result)
{
    g_autoptr(GPtrArray) remarks = render_remarks(result);
    g_ptr_array_add(remarks, NULL);
    g_autofree char *all_remarks = g_strjoinv("\n", (char **)remarks->pdata);
    const char *reason =
        json_string_value(json_array_get(json_object_get(result, "cannot_tell"), 0));

    g_autofree char *subject = text_for_xml(field_text(result, "subject"));
    g_autofree char *class_name = g_strconcat("fragtrace ", subject, NULL);
    g_autoptr(GString) cases = g_string_new(NULL);
    struct suite suite = {.cases = cases, .class_name = class_name};
    add_case(&suite, "complete_trace", reason != NULL ? "error" : NULL, reason, all_remarks);
    add_checks(&suite, result);
    g_autofree char *counts =
        g_strdup_printf("name=\"fragtrace check\" tests=\"%zu\" failures=\"%zu\" errors=\"%d\"",
                        suite.tests, suite.failures, reason != NULL);
    g_string_append_printf(out,
                           "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n"
                           "  <testsuite %s time=\"0\">\n%s    <system-out>",
                           counts, counts, cases->str);
    append_lines(out, all_remarks);
    g_string_append(out, "</system-out>\n  </testsuite>\n</testsuites>\n");
}
