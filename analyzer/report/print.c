/* The text report: its heading, findings and notes. tables.h has the rest. */
#include "analyzer/report/report.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/query/stack.h"
#include "analyzer/report/next_steps.h"
#include "analyzer/report/tables.h"
#include "common/base/terminal.h"
#include "common/base/text.h"

enum { NARROWEST = 40, WIDEST = 120, WIDEST_LABEL = 40 };

/* "Title: text", wrapped. The title's style is added last, as it takes no columns. */
static void append_paragraph(GString *out, const char *title, enum style title_style,
                             const char *text, size_t columns)
{
    g_autofree char *safe_title = text_for_terminal(title), *safe = text_for_terminal(text);
    g_autoptr(GString) paragraph = g_string_new(safe_title);

    append_wrapped(g_string_append_c(paragraph, ' '), safe, 2, columns);
    g_string_append_printf(out, "%s%s%s%s", style(title_style), safe_title, style(STYLE_RESET),
                           paragraph->str + strlen(safe_title));
}

static char *describe_moment(const json_t *report)
{
    const json_t *snapshot = json_object_get(report, "snapshot");
    const json_t *process = json_object_get(report, "process");
    g_autofree char *when = text_shortened(field_text(report, "when"), WIDEST_LABEL);

    if (field_is(snapshot, "kind", "mark"))
        return g_strdup_printf("at mark \"%s\"", when);
    if (field_int(process, "inspected"))
        return g_strdup("when inspected");
    if (field_is(snapshot, "kind", "failure"))
        return g_strdup("at a failed call");
    if (field_is(report, "when", "peak"))
        return g_strdup("at its peak");
    /* Slow growth passes for steady over the moments that the recorder compares. */
    if (field_is(snapshot, "kind", "steady") &&
        !field_is(json_object_get(report, "verdict"), "kind", "growth"))
        return g_strdup("once it had settled");
    if (!field_is(report, "when", "end"))
        return g_strdup(field_is(snapshot, "kind", "before_release") ? "before a large release"
                                                                     : "at a snapshot");
    if (field_is(process, "ended_by", "signal") && field_known(process, "exit_status"))
        return g_strdup_printf("when killed by signal %" PRId64,
                               field_int(process, "exit_status") - 128);
    return g_strdup(field_is(process, "ended_by", "exit")   ? "at exit"
                    : field_is(process, "ended_by", "exec") ? "at exec"
                                                            : "at the end");
}

static void append_heading(GString *out, const json_t *report, size_t columns)
{
    const json_t *process = json_object_get(report, "process");
    const char *allocator = field_text(process, "allocator"), *why = field_text(report, "why");
    g_autofree char *safe_allocator = text_shortened(allocator, WIDEST_LABEL);
    g_autofree char *moment = describe_moment(report);
    g_autofree char *age = g_strconcat(
        ", after ", human_time(field_int(json_object_get(report, "snapshot"), "time_ns")).text,
        NULL);
    g_autofree char *details = g_strdup_printf(
        " (pid %" PRId64 "%s%s) %s%s%s%s", field_int(process, "pid"), allocator != NULL ? ", " : "",
        safe_allocator, moment, field_int(process, "inspected") ? "" : age, why != NULL ? ": " : "",
        why != NULL ? why : "");
    size_t room = columns > text_width(details) + 20 ? columns - text_width(details) : 20;
    g_autofree char *command = text_shortened(field_text(process, "title"), room);

    g_string_append_printf(out, "%s%s%s%s\n\n", style(STYLE_BOLD), command, style(STYLE_RESET),
                           details);
}

static void append_stack(GString *out, const json_t *finding, size_t frames)
{
    const json_t *site = json_array_get(json_object_get(finding, "sites"), 0);
    const char *key = json_object_get(site, "mixed_frames") != NULL ? "mixed_frames" : "frames";
    stack_append(out, json_object_get(site, key), 4, frames);
}

static void append_verdict(GString *out, const json_t *report, size_t frames, size_t columns)
{
    const json_t *verdict = json_object_get(report, "verdict");
    g_autofree char *title = g_strconcat(field_text(verdict, "title"), ":", NULL);
    enum style colour = field_int(verdict, "problem")          ? STYLE_BAD
                        : field_is(verdict, "kind", "healthy") ? STYLE_GOOD
                                                               : STYLE_BOLD;
    size_t index;
    json_t *remedy;

    append_paragraph(out, title, colour, field_text(verdict, "summary"), columns);
    append_stack(out, verdict, frames);
    json_array_foreach (json_object_get(verdict, "remedies"), index, remedy)
        append_paragraph(out, index == 0 ? "Remedy:" : "Or:", STYLE_BOLD,
                         field_text(remedy, "text"), columns);
}

static void append_further_findings(GString *out, const json_t *report, size_t frames,
                                    size_t columns)
{
    const json_t *findings = json_object_get(report, "findings");

    for (size_t i = 1; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        bool problem = field_int(finding, "problem");
        g_autofree char *name = g_ascii_strdown(field_text(finding, "title"), -1);
        g_autofree char *title = g_strdup_printf("Also, %s:", name);
        const json_t *best = json_array_get(json_object_get(finding, "remedies"), 0);
        g_autofree char *text = g_strjoin(" ", field_text(finding, "summary"),
                                          problem ? field_text(best, "text") : NULL, NULL);
        append_paragraph(out, title, problem ? STYLE_WARNING : STYLE_BOLD, text, columns);
        if (frames != REPORT_FRAMES)
            append_stack(out, finding, frames);
    }
}

static void append_other_moments(GString *out, const json_t *report, size_t columns)
{
    FOR_EACH_ITEM (other, json_object_get(report, "other_moments")) {
        const json_t *verdict = json_object_get(other, "verdict");
        g_autofree char *when = text_shortened(field_text(other, "when"), WIDEST_LABEL);
        g_autofree char *name = g_ascii_strdown(field_text(verdict, "title"), -1);
        g_autofree char *title = g_strdup_printf("At %s, %s:", when, name);

        append_paragraph(out, title, field_int(verdict, "problem") ? STYLE_WARNING : STYLE_BOLD,
                         field_text(verdict, "summary"), columns);
    }
}

static void append_other_workers(GString *out, const json_t *report, size_t columns)
{
    FOR_EACH_ITEM (other, json_object_get(report, "other_workers")) {
        const json_t *finding = json_object_get(other, "finding");
        g_autofree char *name = g_ascii_strdown(field_text(finding, "title"), -1);
        g_autofree char *title =
            g_strdup_printf("In pid %" PRId64 ", %s:", field_int(other, "pid"), name);

        append_paragraph(out, title, STYLE_WARNING, field_text(finding, "summary"), columns);
    }
}

/* A command has a line to itself, whatever its length, so that it can be copied. */
static void append_next_steps(GString *out, const json_t *report)
{
    FOR_EACH_ITEM (step, json_object_get(report, "next_steps")) {
        g_autofree char *command = command_line(json_object_get(step, "command"));
        g_string_append_printf(out, "%s%s:%s %s\n", style(STYLE_BOLD), field_text(step, "text"),
                               style(STYLE_RESET), command);
    }
}

/* What undermines the verdict stands next to it. */
static bool is_warning(const json_t *note)
{
    return field_is(note, "kind", "damaged") || field_is(note, "kind", "incomplete") ||
           field_is(note, "kind", "lost_events") || field_is(note, "kind", "untraced_root");
}

static void append_notes(GString *out, const json_t *report, bool warnings, size_t columns)
{
    size_t count = 0;

    FOR_EACH_ITEM (note, json_object_get(report, "notes")) {
        if (is_warning(note) != warnings)
            continue;
        if (count++ == 0 && !warnings)
            g_string_append_c(out, '\n');
        append_paragraph(out, warnings ? "Warning:" : "Note:", warnings ? STYLE_WARNING : STYLE_DIM,
                         field_text(note, "text"), columns);
    }
}

void report_print(const json_t *report, size_t frames)
{
    size_t columns = CLAMP(terminal_columns(), NARROWEST, WIDEST);
    g_autoptr(GString) out = g_string_new(NULL);

    append_tree_total(out, report, columns);
    if (field_known(report, "snapshot"))
        append_heading(out, report, columns);
    append_verdict(out, report, frames, columns);
    append_further_findings(out, report, frames, columns);
    append_other_moments(out, report, columns);
    append_other_workers(out, report, columns);
    append_notes(out, report, true, columns);
    append_next_steps(out, report);
    if (field_known(report, "snapshot")) {
        append_memory_tables(out, report, columns);
        append_site_tables(out, report, columns);
    }
    append_notes(out, report, false, columns);
    fputs(out->str, stdout);
}
