#include "analyzer/report/caveats.h"

#include "analyzer/diagnosis/ranking.h"

enum { MOST_NOTES = 6, MOST_MODULES_NAMED = 4 };

G_GNUC_PRINTF(3, 4)
static void add(json_t *caveats, const char *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(caveats, json_pack("{ss so}", "kind", kind, "text", json_text(text)));
}

static void add_recording_caveats(const struct moment *moment, json_t *caveats)
{
    g_autoptr(json_t) recording = moment_row(moment, SQL("report/recording"), 0);
    bool stopped_early = field_is(moment->process, "ended_by", "limit") ||
                         field_is(moment->process, "ended_by", "running");

    if (!field_int(recording, "intact"))
        add(caveats, "damaged", "The trace is damaged or cut short: %s.",
            field_text(recording, "damage"));
    if (field_known(recording, "window_start_ns"))
        add(caveats, "window",
            "The window has dropped the first %s of events. Live blocks and each site's totals are "
            "whole. Of that time's snapshots, released segments and ended threads only some "
            "remain, "
            "so sums over those fall short.",
            human_time(field_int(recording, "window_start_ns")).text);
    if (field_int(recording, "dropped_processes") > 0)
        add(caveats, "dropped_processes",
            "The window has dropped %s process image%s that had ended.",
            field_count(recording, "dropped_processes").text,
            plural(field_int(recording, "dropped_processes")));
    if (moment->process == NULL || !(moment->known & KNOWN_STACKS))
        return;
    if (field_is(recording, "end_reason", "running") && stopped_early)
        add(caveats, "running",
            "The process is still being recorded: `end` is the latest moment so far.");
    else if (stopped_early)
        add(caveats, "stopped",
            "Recording stopped (%s) while the process ran on: `end` is that moment.",
            field_is(recording, "end_reason", "max_size")   ? "at --max-size"
            : field_is(recording, "end_reason", "duration") ? "at --duration"
                                                            : "on request");
    else if (!field_int(moment->process, "complete"))
        add(caveats, "incomplete",
            "This process's trace is incomplete: events are missing, so blocks that look live "
            "may have been freed.");
    if (!stopped_early && field_int(recording, "incomplete_others") > 0)
        add(caveats, "incomplete_others", "The trace is incomplete for %s other process image%s.",
            field_count(recording, "incomplete_others").text,
            plural(field_int(recording, "incomplete_others")));
}

static void add_process_caveats(const struct moment *moment, json_t *caveats)
{
    const struct runtime *runtime = moment->runtime;

    if (moment_is_walked(moment))
        add(caveats, "inspected",
            "The heap was walked, not traced: blocks have no stacks or ages, and their usable "
            "size.");
    else if (!(moment->known & KNOWN_STACKS))
        add(caveats, "inspected",
            "The process was inspected, not traced: there are no blocks or stacks.");
    else if (!(moment->known & KNOWN_BLOCKS))
        add(caveats, "blocks_hidden",
            "The allocator is linked into the executable, so its blocks cannot be seen. Its "
            "segments are shown, and count as `mapped` or `unknown`.");
    if (field_is(moment->process, "coverage", "attached"))
        add(caveats, "attached",
            "Tracing began while the process ran, so what it had by then has no stack.");
    if (moment_is_sampled(moment))
        add(caveats, "sampled",
            "Blocks were recorded on one page in %s, so figures about them are estimates: a site's "
            "10 "
            "MiB is within %s, and 100 MiB within %s, 19 times in 20. Small sites may be missing. "
            "The "
            "kernel's totals and the mappings are exact.",
            field_count(moment->process, "sample_rate").text,
            human_size(moment_error_of(moment, 10 * MIB)).text,
            human_size(moment_error_of(moment, 100 * MIB)).text);
    if (runtime != NULL && runtime->collected)
        add(caveats, "collected_heap",
            "Objects inside the collected heap of %s are not visible: only the runtime's "
            "reservations and commits, and native blocks.",
            runtime->name);
    if (field_int(moment->snapshot, "derived"))
        add(caveats, "derived",
            "No snapshot could be taken at this moment. Blocks and mappings follow from the "
            "events; resident bytes are as last seen.");
    if (field_int(moment->snapshot, "swap_bytes") >
        field_int(moment->snapshot, "resident_bytes") / NEGLIGIBLE)
        add(caveats, "swapped",
            "Another %s is swapped out. The resident figures leave it out, and so understate the "
            "waste.",
            field_size(moment->snapshot, "swap_bytes").text);
    if (field_int(moment->process, "unmatched_frees") > 0)
        add(caveats, "unmatched_frees", "%s free%s matched no recorded block.",
            field_count(moment->process, "unmatched_frees").text,
            plural(field_int(moment->process, "unmatched_frees")));
}

static void add_recorder_notes(const struct moment *moment, json_t *caveats)
{
    g_autoptr(json_t) notes = moment_rows(moment, SQL("report/notes"), 0);

    for (size_t i = 0; i < MIN(json_array_size(notes), MOST_NOTES); i++)
        json_array_append(caveats, json_array_get(notes, i));
    if (json_array_size(notes) > MOST_NOTES)
        add(caveats, "more", "The `notes` view has %zu more remarks.",
            json_array_size(notes) - MOST_NOTES);
}

/* "a, b and 3 more": the modules whose symbols are at this level. NULL if there are none. */
static char *modules_with(const json_t *modules, const char *level, bool needs_build_id)
{
    g_autoptr(GString) names = g_string_new(NULL);
    size_t count = 0;

    FOR_EACH_ITEM (module, modules) {
        if (field_is(module, "symbols", level) &&
            field_known(module, "build_id") >= needs_build_id && count++ < MOST_MODULES_NAMED)
            g_string_append_printf(names, "%s%s", count > 1 ? ", " : "",
                                   field_text(module, "name"));
    }
    if (count > MOST_MODULES_NAMED)
        g_string_append_printf(names, " and %zu more", count - MOST_MODULES_NAMED);
    return count > 0 ? g_strdup(names->str) : NULL;
}

static void add_symbol_caveats(const json_t *modules, json_t *caveats)
{
    g_autofree char *missing = modules_with(modules, "no_file", true);
    g_autofree char *stripped = modules_with(modules, "exported", false);
    g_autofree char *without_lines = modules_with(modules, "symbols", false);

    if (missing != NULL)
        add(caveats, "symbols",
            "No file with the recorded build id was found for %s, so there are no lines. Point "
            "--sysroot or --debug-dir at the files or their debug symbols.",
            missing);
    if (stripped != NULL)
        add(caveats, "symbols",
            "No debug symbols for %s: only exported functions have names. Install the -dbgsym or "
            "-debuginfo package, pass --debug-dir, or set DEBUGINFOD_URLS.",
            stripped);
    if (without_lines != NULL)
        add(caveats, "symbols",
            "No debug information for %s: no lines or inlined calls. Build with -g, or pass "
            "--debug-dir.",
            without_lines);
    FOR_EACH_ITEM (module, modules) {
        if (field_is(module, "symbols", "no_file") && !field_known(module, "build_id"))
            add(caveats, "symbols",
                "%s has no build id, so its file cannot be told from a later "
                "build and gives no lines. Link it with -Wl,--build-id.",
                field_text(module, "name"));
        if (field_known(module, "rejected_file"))
            add(caveats, "symbols", "%s was not used: its build id is not that of the traced %s.",
                field_text(module, "rejected_file"), field_text(module, "name"));
    }
}

json_t *caveats_of(const struct moment *moment, const json_t *modules)
{
    json_t *caveats = json_array();

    add_recording_caveats(moment, caveats);
    if (moment->process != NULL)
        add_process_caveats(moment, caveats);
    add_recorder_notes(moment, caveats);
    add_symbol_caveats(modules, caveats);
    return caveats;
}
