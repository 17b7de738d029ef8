#include "analyzer/gate/render.h"
#include "analyzer/query/stack.h"
#include "common/base/credentials.h"
#include "common/base/terminal.h"
#include "common/base/text.h"
#include "common/base/units.h"

enum {
    SHOWN_ITEMS = 10,
    SHOWN_FRAMES = 12,
    SHOWN_PROCESSES = 5,
    SHOWN_INTERVALS = 3,
    WIDEST_COMMAND = 200,
    MARGIN = 6
};

static void append_line(GString *out, int indent, const char *text)
{
    g_autofree char *safe = text_for_terminal(text);
    g_string_append_printf(out, "%*s%s\n", indent, "", safe);
}

static void append_interval(GString *line, const json_t *interval)
{
    const char *after = field_text(interval, "after_mark"),
               *before = field_text(interval, "before_mark");
    g_string_append_printf(line, "; %s ", field_size(interval, "bytes").text);
    if (after != NULL && before != NULL)
        g_string_append_printf(line, "between the marks \"%s\" and \"%s\"", after, before);
    else
        g_string_append_printf(line, "%s the mark \"%s\"", after != NULL ? "after" : "before",
                               after != NULL    ? after
                               : before != NULL ? before
                                                : "");
}

static void append_process(GString *out, int indent, const json_t *process)
{
    const json_t *intervals = json_object_get(process, "intervals");
    g_autofree char *command = text_shortened(field_text(process, "command"), WIDEST_COMMAND);
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%s in `%s`", field_size(process, "bytes").text, command);
    for (size_t i = 0; i < MIN(json_array_size(intervals), SHOWN_INTERVALS); i++)
        append_interval(line, json_array_get(intervals, i));
    g_string_append(line, json_array_size(intervals) > SHOWN_INTERVALS ? "; and more" : "");
    append_line(out, indent, line->str);
}

void render_site(GString *out, const json_t *site, const char *command, int indent)
{
    size_t count = 0;
    append_line(out, indent, field_text(site, "message"));
    stack_append(out, json_object_get(site, "stack"), indent + 4, SHOWN_FRAMES);
    FOR_EACH_ITEM (process, json_object_get(site, "processes")) {
        if ((command == NULL || field_is(process, "command", command)) &&
            ++count <= SHOWN_PROCESSES)
            append_process(out, indent + 2, process);
    }
    if (count > SHOWN_PROCESSES)
        append_line(out, indent + 2, "and in more processes");
}

void render_details(GString *out, const json_t *check, int indent)
{
    const json_t *sites = json_object_get(check, "sites"), *rows = json_object_get(check, "rows");
    size_t listed = json_array_size(sites) + json_array_size(rows);
    for (size_t i = 0; i < MIN(json_array_size(sites), SHOWN_ITEMS); i++)
        render_site(out, json_array_get(sites, i), NULL, indent);
    for (size_t i = 0; i < MIN(json_array_size(rows), SHOWN_ITEMS); i++) {
        g_autofree char *row = json_to_text(json_array_get(rows, i), 0);
        append_line(out, indent, row);
    }
    if (listed > SHOWN_ITEMS) {
        int64_t more = (int64_t)listed - SHOWN_ITEMS + field_int(check, "unlisted");
        g_string_append_printf(out, "%*sand %s more\n", indent, "", human_count(more).text);
    }
}

static void add_remarks(GPtrArray *remarks, const char *kind, const json_t *sentences)
{
    for (size_t i = 0; i < json_array_size(sentences); i++) {
        g_autofree char *safe = text_for_terminal(json_string_value(json_array_get(sentences, i)));
        g_ptr_array_add(remarks, g_strconcat(kind, ": ", safe, NULL));
    }
}

GPtrArray *render_remarks(const json_t *result)
{
    GPtrArray *remarks = g_ptr_array_new_with_free_func(g_free);
    add_remarks(remarks, "Cannot tell", json_object_get(result, "cannot_tell"));
    add_remarks(remarks, "Warning", json_object_get(result, "warnings"));
    add_remarks(remarks, "Improved", json_object_get(result, "improvements"));

    int64_t used = 0, bytes = 0;
    FOR_EACH_ITEM (entry, json_object_get(result, "suppressions")) {
        bytes += field_int(entry, "bytes");
        if (json_is_true(json_object_get(entry, "used"))) {
            used++;
            continue;
        }
        g_autofree char *remark =
            g_strdup_printf("Unused suppression: %s (%s:%d)", field_text(entry, "name"),
                            field_text(entry, "file"), (int)field_int(entry, "line"));
        g_ptr_array_add(remarks, text_for_terminal(remark));
    }
    if (used > 0)
        g_ptr_array_add(remarks, g_strdup_printf("Suppressed: %s, by %s suppression%s",
                                                 human_size(bytes).text, human_count(used).text,
                                                 plural(used)));
    if (field_known(result, "baseline_written")) {
        g_autofree char *path = text_for_terminal(field_text(result, "baseline_written"));
        g_ptr_array_add(remarks, g_strconcat("Baseline written: ", path, NULL));
    }
    return remarks;
}

char *render_shared_accept_command(const json_t *result)
{
    g_autofree char *masked = credentials_mask(field_text(result, "accept_command"), ' ');
    return text_for_terminal(masked);
}

char *render_conclusion(const json_t *result)
{
    if (field_is(result, "verdict", "pass"))
        return g_strdup("Passed.");
    if (field_is(result, "verdict", "cannot_tell"))
        return g_strdup("The gate cannot tell.");
    size_t count = result_count(result, "checks"), failed = result_failures(result, "");
    return g_strdup_printf("Failed %zu of %zu check%s.", failed, count, plural((int64_t)count));
}

void render_text(GString *out, const json_t *result)
{
    FOR_EACH_ITEM (check, json_object_get(result, "checks")) {
        bool passed = field_int(check, "passed");
        g_string_append_printf(out, "%s%-*s%s", style(passed ? STYLE_GOOD : STYLE_BAD), MARGIN,
                               passed ? "ok" : "FAIL", style(STYLE_RESET));
        append_line(out, 0, field_text(check, "message"));
        render_details(out, check, MARGIN);
    }
    g_autoptr(GPtrArray) remarks = render_remarks(result);
    if (out->len > 0 && remarks->len > 0)
        g_string_append_c(out, '\n');
    for (guint i = 0; i < remarks->len; i++)
        append_line(out, 0, remarks->pdata[i]);

    g_autofree char *conclusion = render_conclusion(result);
    g_string_append_printf(out, "\n%s%s%s", style(STYLE_BOLD), conclusion, style(STYLE_RESET));
    if (field_known(result, "accept_command")) {
        g_string_append(out, " If the change is intended, accept it with:\n");
        append_line(out, 2, field_text(result, "accept_command"));
    } else {
        g_string_append_c(out, '\n');
    }
}
