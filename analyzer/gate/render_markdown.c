#include <string.h>

#include "analyzer/gate/render.h"
#include "common/base/text.h"

static void append_escaped(GString *out, const char *before, const char *text, const char *after)
{
    g_autofree char *safe = text_for_markdown(text);
    g_string_append_printf(out, "%s%s%s", before, safe, after);
}

/* The fence is longer than any run of backticks in `lines`, so nothing in them can close it. */
static void append_code(GString *out, const char *lines)
{
    size_t length = 3;
    for (const char *run = lines; (run = strchr(run, '`')) != NULL; run += strspn(run, "`"))
        length = MAX(length, strspn(run, "`") + 1);
    g_autofree char *fence = g_strnfill(length, '`');
    g_string_append_printf(out, "\n%stext\n%s%s\n", fence, lines, fence);
}

void render_markdown(GString *out, const json_t *result)
{
    const json_t *checks = json_object_get(result, "checks");
    g_autofree char *conclusion = render_conclusion(result);

    g_string_append_printf(out, MARKDOWN_TITLE "\n**%s**\n", conclusion);
    if (json_array_size(checks) > 0)
        g_string_append(out, "\n| Result | Check |\n|---|---|\n");
    FOR_EACH_ITEM (check, checks) {
        append_escaped(out, field_int(check, "passed") ? "| ok | " : "| **FAIL** | ",
                       field_text(check, "message"), " |\n");
    }
    FOR_EACH_ITEM (check, checks) {
        g_autoptr(GString) details = g_string_new(NULL);
        render_details(details, check, 0);
        if (details->len > 0) {
            append_escaped(out, "\n#### ", field_text(check, "message"), "\n");
            append_code(out, details->str);
        }
    }
    g_autoptr(GPtrArray) remarks = render_remarks(result);
    for (guint i = 0; i < remarks->len; i++)
        append_escaped(out, i == 0 ? "\n- " : "- ", remarks->pdata[i], "\n");
    if (field_known(result, "accept_command")) {
        g_autofree char *command = render_shared_accept_command(result);
        g_autofree char *line = g_strconcat(command, "\n", NULL);
        g_string_append(out, "\nIf the change is intended, accept it with:\n");
        append_code(out, line);
    }
}
