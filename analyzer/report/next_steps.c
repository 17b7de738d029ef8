#include "analyzer/report/next_steps.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/query/replayable.h"
#include "analyzer/query/selection.h"
#include "common/base/allocators.h"
#include "common/base/text.h"
#include "common/system/proc.h"
#include "common/trace/records.h"

enum { MOST_STEPS = 4 };

/* `...` ends with NULL. */
G_GNUC_NULL_TERMINATED static json_t *add_words(json_t *command, ...)
{
    va_list words;

    va_start(words, command);
    for (const char *word; (word = va_arg(words, const char *)) != NULL;)
        json_array_append_new(command, json_text(word));
    va_end(words);
    return command;
}

char *command_line(const json_t *words)
{
    GString *line = g_string_new(NULL);
    size_t index;
    json_t *word;

    json_array_foreach (words, index, word) {
        g_autofree char *quoted = text_for_shell(json_string_value(word));
        g_string_append_printf(line, "%s%s", index > 0 ? " " : "", quoted);
    }
    return g_string_free(line, FALSE);
}

/* `name` on this file, at a snapshot of this process. */
static json_t *on_snapshot(const struct moment *moment, const char *name, const char *file,
                           int64_t snapshot_id)
{
    g_autofree char *when = snapshot_when(moment->life->db, snapshot_id, moment->error);
    g_autofree char *process = g_strdup_printf(
        "%" PRId64, statement_int(moment->life->db, SQL("selection/snapshot"),
                                  BIND(bind_int(":snapshot", snapshot_id)), moment->error));
    g_autofree char *path = g_strconcat(*file == '-' ? "./" : "", file, NULL);
    g_autofree char *joined = g_strconcat("--at=", when, NULL);
    json_t *command = add_words(json_array(), "fragtrace", name, path, NULL);

    if (statement_int(moment->life->db, SQL("selection/several_processes"), NULL, moment->error))
        add_words(command, "--process", process, NULL);
    return when != NULL && *when == '-' ? add_words(command, joined, NULL)
                                        : add_words(command, "--at", when, NULL);
}

json_t *prediction_command(const struct moment *moment, const char *file, const json_t *finding)
{
    if (!field_int(finding, "problem") ||
        (!field_known(finding, "isolate") && !field_is(finding, "kind", "releasable")))
        return NULL;
    g_autoptr(json_t) subject = replay_subject(moment->life->db, moment->snapshot_id, NULL);
    json_t *command =
        subject != NULL ? on_snapshot(moment, "whatif", file, moment->snapshot_id) : NULL;

    return command != NULL && field_known(finding, "isolate")
               ? add_words(command, "--isolate", field_text(finding, "isolate"), NULL)
               : command;
}

/* The trace may be old, or from another machine, and its pid be another process's by now. */
static bool is_running(const struct moment *moment)
{
    const json_t *process = moment->process;
    bool ran_on = !(moment->known & KNOWN_STACKS) || field_is(process, "ended_by", "running") ||
                  field_is(process, "ended_by", "limit");
    g_autofree char *path = g_strdup_printf("/proc/%" PRId64 "/cmdline", field_int(process, "pid"));
    g_autoptr(GString) words = ran_on ? read_file_at(-1, path) : NULL;

    for (size_t i = 0; words != NULL && i < words->len; i++)
        words->str[i] = words->str[i] != '\0' ? words->str[i] : ' ';
    g_autofree char *title = words != NULL ? text_to_utf8(g_strchomp(words->str)) : NULL;
    g_autofree char *recorded =
        g_strchomp(g_strdup(process != NULL ? field_text(process, "title") : ""));
    return g_strcmp0(title, recorded) == 0;
}

/* A name beside the trace's own, so that no step replaces it. */
static char *new_trace_name(const char *file, const char *suffix)
{
    g_autofree char *name = g_path_get_basename(file);
    char *dot = strrchr(name, '.');

    if (dot != NULL && dot > name)
        *dot = '\0';
    return g_strdup_printf("%s%s-%s.frag", *name == '-' ? "./" : "", name, suffix);
}

struct planner {
    const struct moment *moment;
    const char *file;
    char pid[24]; /* "" unless the process is running */
    json_t *steps;
};

/* `option` may be NULL. The whole command is run again, as the process may be one of its workers.
 */
static json_t *record_again(const struct planner *planner, const char *option)
{
    const struct moment *moment = planner->moment;
    g_autoptr(json_t) first = moment_row(moment, SQL("report/first_process"), 0);
    g_autofree char *output =
        new_trace_name(planner->file, option != NULL ? option + strlen("--") : "full");
    if (!field_known(first, "arguments") || *field_text(first, "arguments") == '\0')
        return NULL;
    g_auto(GStrv) arguments =
        g_strsplit(field_text(first, "arguments"), (const char[]){ARGUMENT_SEPARATOR, '\0'}, -1);
    /* A core keeps only the start of a command, as one word. */
    if (!(moment->known & KNOWN_STACKS) && arguments[1] == NULL && *planner->pid == '\0')
        return NULL;
    /* A server may have overwritten its arguments, and a trace may come from another machine. */
    g_autofree char *program = g_find_program_in_path(arguments[0]);
    if (program == NULL)
        return NULL;
    json_t *command = add_words(json_array(), "fragtrace", "record", "-o", output, option, NULL);

    add_words(command, "--", NULL);
    for (char **word = arguments; *word != NULL; word++)
        add_words(command, *word, NULL);
    return command;
}

/* Takes `command`, which may be NULL. */
static void add_step(const struct planner *planner, const char *text, json_t *command)
{
    FOR_EACH_ITEM (step, planner->steps) {
        if (json_equal(json_object_get(step, "command"), command))
            g_clear_pointer(&command, json_decref);
    }
    if (command != NULL && json_array_size(planner->steps) < MOST_STEPS)
        json_array_append_new(planner->steps,
                              json_pack("{ss sO}", "text", text, "command", command));
    json_decref(command);
}

/* `option` and `more` may be NULL. */
static json_t *on_process(const struct planner *planner, const char *name, const char *suffix,
                          const char *option, const char *more)
{
    g_autofree char *output = suffix != NULL ? new_trace_name(planner->file, suffix) : NULL;
    if (*planner->pid == '\0')
        return NULL;
    json_t *command = add_words(json_array(), "fragtrace", name, planner->pid, option, more, NULL);

    return output != NULL ? add_words(command, "-o", output, NULL) : command;
}

static bool is_kind(const json_t *finding, const char *const *kinds)
{
    return g_strv_contains(kinds, field_text(finding, "kind"));
}

#define KINDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool has_note(const json_t *report, const char *kind)
{
    FOR_EACH_ITEM (note, json_object_get(report, "notes")) {
        if (field_is(note, "kind", kind))
            return true;
    }
    return false;
}

/* A process that has the shim is being recorded, or has been attached to already. */
static bool can_be_attached_to(const struct moment *moment)
{
    return field_int(moment->process, "pointer_bytes") == sizeof(void *) &&
           field_int(moment->snapshot, "tracer_virtual_bytes") == 0;
}

/* What the way of recording left out. */
static void supply_evidence(const struct planner *planner, const json_t *report,
                            const json_t *finding)
{
    const struct moment *moment = planner->moment;
    bool is_traced = moment->known & KNOWN_STACKS, is_unread = has_note(report, "lost_events");
    bool lacks_cause = field_is(finding, "kind", "unknown") ||
                       (field_int(finding, "problem") && !field_known(finding, "cause"));

    if (!is_traced && !(moment->known & KNOWN_BLOCKS) && !is_unread)
        add_step(planner, "See what is in use and what is free, without a restart",
                 on_process(planner, "inspect", "heap", "--heap", NULL));
    else if (!is_traced && !is_unread && !field_is(finding, "kind", "healthy") &&
             can_be_attached_to(moment))
        add_step(planner, "See which code allocates now, without a restart",
                 on_process(planner, "attach", "attached", "--duration", "30s"));
    if (moment_is_sampled(moment)
            ? lacks_cause
            : !(moment->known & KNOWN_HISTORY) && (lacks_cause || *planner->pid == '\0') &&
                  (!is_traced || field_is(moment->process, "coverage", "attached")))
        add_step(planner, "Record every block, from the start", record_again(planner, NULL));
}

/* `trim` makes the allocator's own call, which a shared library exports. */
static bool can_be_trimmed(const struct moment *moment, const json_t *finding)
{
    const struct allocator_descriptor *allocator =
        allocator_named(field_text(moment->process, "allocator"));

    if (allocator == NULL || !field_known(moment->process, "allocator_path") ||
        !field_is(finding, "kind", "releasable") || field_is(finding, "cause", "remote_frees") ||
        field_int(moment->process, "pointer_bytes") != sizeof(void *))
        return false;
    FOR_EACH_ITEM (remedy, json_object_get(finding, "remedies")) {
        if (field_is(remedy, "call", allocator->release_pages.function))
            return true;
    }
    return false;
}

static void follow_up(const struct planner *planner, const json_t *report, const json_t *finding)
{
    const struct moment *moment = planner->moment;
    const char *text = "See what is lost, and what holds the rest";

    if (can_be_trimmed(moment, finding))
        add_step(planner, "Give the free pages back, without a restart",
                 on_process(planner, "trim", NULL, NULL, NULL));
    add_step(planner, "Predict the gain", prediction_command(moment, planner->file, finding));
    supply_evidence(planner, report, finding);
    if (!is_kind(finding, KINDS("growth", "live_data")) || (moment->known & KNOWN_SCAN) ||
        field_int(moment->process, "holders"))
        return;
    if (has_note(report, "running") && !field_known(finding, "cause"))
        add_step(planner, "After each of three or more cycles of work, mark it",
                 on_process(planner, "mark", NULL, "round", NULL));
    add_step(planner, text,
             *planner->pid != '\0'
                 ? on_process(planner, "inspect", "holders", "--heap", "--holders")
                 : record_again(planner, "--holders"));
}

json_t *next_steps(const struct moment *moment, const json_t *report)
{
    struct planner planner = {moment, field_text(report, "file"), "", json_array()};
    size_t index;
    json_t *each;

    if (moment->snapshot_id == 0)
        return planner.steps;
    if (is_running(moment))
        g_snprintf(planner.pid, sizeof planner.pid, "%" PRId64, field_int(moment->process, "pid"));
    json_array_foreach (json_object_get(report, "findings"), index, each) {
        if (index == 0 || field_int(each, "problem"))
            follow_up(&planner, report, each);
    }
    json_array_foreach (json_object_get(report, "other_moments"), index, each)
        add_step(&planner, "See that other moment",
                 on_snapshot(moment, "report", planner.file, field_int(each, "snapshot_id")));
    json_array_foreach (json_object_get(report, "other_workers"), index, each)
        add_step(&planner, "See that other process",
                 on_snapshot(moment, "report", planner.file, field_int(each, "snapshot_id")));
    return planner.steps;
}
