#include "analyzer/whatif/answer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "common/base/error.h"
#include "common/base/table.h"
#include "common/base/terminal.h"
#include "common/base/text.h"
#include "common/base/units.h"

/* Runs of one program differ by this much, so a smaller difference means nothing. */
static int64_t noise_bytes(int64_t bytes)
{
    return MAX(bytes / 10, 5 * MIB);
}

/* Why the figure is rough even if the recorded configuration replays well; or NULL. */
static const char *caveat_of(const json_t *subject, const struct scenario *scenario,
                             const char *how)
{
    /* Its decay takes 10 s, but the thread may sleep through the start of that, and again later. */
    enum { BACKGROUND_THREAD_SECONDS = 30 };
    uint64_t arenas = scenario_arena_limit(scenario);
    int64_t idle_ns = field_int(subject, "idle_ns");
    struct utsname own;

    if (arenas > 0 && arenas < (uint64_t)field_int(subject, "racing_threads"))
        return "threads that allocate at the same time share an arena, so their timing decides the "
               "result, and a real run may be far from it either way";
    if (strstr(how, "background_thread:true") != NULL && strstr(how, "decay_ms") == NULL &&
        idle_ns < BACKGROUND_THREAD_SECONDS * NS_PER_SECOND)
        return "jemalloc's background thread may not have finished purging; give it --idle 30s";
    if (scenario->original && uname(&own) == 0 && !field_is(subject, "arch", own.machine) &&
        !field_is(subject, "allocator", "glibc"))
        return "the program ran on another kind of CPU, for which this allocator may be built with "
               "other sizes";
    if (scenario->original &&
        !scenario_has_version(scenario, field_text(subject, "allocator_path")))
        return "the program ran on another version of this allocator; put that one's folder in "
               "LD_LIBRARY_PATH";
    return NULL;
}

json_t *answer_row(const json_t *subject, const struct scenario *scenario,
                   const struct replay_result *result, const char *failure)
{
    g_autofree char *setup = scenario_how(scenario);
    g_autofree char *how = g_strconcat(
        setup, result && result->by_own_names ? "; from a build with MI_OVERRIDE=ON" : "", NULL);
    const struct {
        const char *key;
        int64_t bytes;
    } figures[] = {
        {"resident_bytes",
         result ? (int64_t)result->resident_bytes + field_int(subject, "other_resident_bytes") : 0},
        {"virtual_bytes",
         result ? (int64_t)result->virtual_bytes + field_int(subject, "other_virtual_bytes") : 0},
        {"heap_resident_bytes", result ? (int64_t)result->resident_bytes : 0},
    };
    json_t *row = json_pack("{so}", "scenario", json_text(scenario->name->str));
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
        json_object_set_new(row, figures[i].key,
                            result != NULL ? json_integer(figures[i].bytes) : json_null());
    json_object_set_new(row, "original", json_boolean(scenario->original));
    json_object_set(row, "recorded_resident_bytes", json_object_get(subject, "anonymous_bytes"));
    json_object_set(row, "recorded_virtual_bytes", json_object_get(subject, "virtual_bytes"));
    json_object_set_new(row, "isolate", json_text(scenario->isolated));
    json_object_set_new(row, "how", json_text(how));
    json_object_set_new(row, "caveat",
                        json_text(result ? caveat_of(subject, scenario, how) : NULL));
    json_object_set_new(row, "error", json_text(failure));
    return row;
}

static const json_t *original_row(const json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (json_is_true(json_object_get(row, "original")) && field_known(row, "resident_bytes"))
            return row;
    }
    return NULL;
}

static const char *likely_cause(const json_t *subject)
{
    if (field_int(subject, "derived"))
        return "no snapshot was taken at the end, so the recording's own figure is an estimate "
               "(choose another moment with --at)";
    if (field_is(subject, "allocator", "glibc"))
        return "the program may call mallopt (give the same with --env), or run on another glibc";
    return "its allocator purges on a timer (try --real-time), or is tuned from inside the program "
           "(give the same with --env)";
}

/* A new sentence if the recorded configuration is missing or far from the recording; else NULL. */
static char *general_doubt(const json_t *subject, const json_t *rows)
{
    const json_t *original = original_row(rows);
    int64_t recorded = field_int(subject, "anonymous_bytes");
    if (original == NULL)
        return g_strdup("the recorded allocator was not replayed, so nothing shows how far to "
                        "trust these figures; name it with --library and compare");
    int64_t replayed = field_int(original, "resident_bytes");
    if (llabs(replayed - recorded) <= noise_bytes(recorded))
        return NULL;
    return g_strdup_printf(
        "the recorded configuration replays to %s and not %s, so the other figures are rough; %s",
        human_size(replayed).text, human_size(recorded).text, likely_cause(subject));
}

G_GNUC_PRINTF(2, 3) static void print_paragraph(enum style look, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe = text_for_terminal(text);
    g_autoptr(GString) out = g_string_new(NULL);
    append_wrapped(out, safe, 0, terminal_columns());
    printf("%s%s%s", style(look), out->str, style(STYLE_RESET));
}

/* The row with the least memory, of all or of those with no caveat; NULL if there is none. */
static const json_t *best_row(const json_t *rows, bool only_sure)
{
    const json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (field_known(row, "resident_bytes") && !(only_sure && field_known(row, "caveat")) &&
            (best == NULL || field_int(row, "resident_bytes") < field_int(best, "resident_bytes")))
            best = row;
    }
    return best;
}

static void print_no_saving(const json_t *subject, const json_t *rows)
{
    static const struct {
        const char *part, *words;
    } parts[] = {
        {"live", "is live blocks"},
        {"padding", "is padding around live blocks"},
        {"pinned", "is free, but pinned by live blocks"},
        {"releasable", "is free pages that the allocator keeps"},
        {"cached", "is free, but held for single threads"},
        {"outside", "is outside the heap, where no allocator has a say"},
    };
    const char *words = "is not accounted for";
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        words = field_is(subject, "largest_part", parts[i].part) ? parts[i].words : words;
    bool advise = field_is(subject, "largest_part", "pinned");
    for (size_t i = 0; i < json_array_size(rows); i++)
        advise &= !field_known(json_array_get(rows, i), "isolate");
    print_paragraph(
        STYLE_BOLD, "No scenario saves much: of all %s resident, %s %s.%s",
        field_size(subject, "resident_bytes").text, field_size(subject, "largest_bytes").text,
        words, advise ? " Try --isolate with the function that 'fragtrace report' names." : "");
}

static void print_finding(const json_t *subject, const json_t *rows)
{
    const json_t *original = original_row(rows), *best = best_row(rows, false),
                 *sure = best_row(rows, true);
    int64_t now = original != NULL ? field_int(original, "resident_bytes")
                                   : field_int(subject, "anonymous_bytes");
    int64_t saved = now - field_int(best, "resident_bytes");
    int64_t surely_saved = sure != NULL ? now - field_int(sure, "resident_bytes") : 0;

    if (surely_saved > noise_bytes(now))
        print_paragraph(STYLE_BOLD, "%s would save the most%s: %s of %s.",
                        field_text(sure, "scenario"), sure != best ? " of the sure figures" : "",
                        human_size(surely_saved).text, human_size(now).text);
    else if (saved > noise_bytes(now))
        print_paragraph(STYLE_BOLD, "%s may save about %s of %s, but that figure is rough.",
                        field_text(best, "scenario"), human_size(saved).text, human_size(now).text);
    else
        print_no_saving(subject, rows);
}

static void print_table(const json_t *subject, const json_t *rows)
{
    int64_t recorded = field_int(subject, "anonymous_bytes");
    g_autoptr(Table) table = table_new("lrrrl");
    table_heading(table, "scenario", "resident", "change", "virtual", "how");
    table_row(table, "(the recording)", human_size(recorded).text, NULL,
              human_size(field_int(subject, "virtual_bytes")).text, NULL);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        int64_t resident = field_int(row, "resident_bytes");
        g_autofree char *figure =
            g_strconcat(field_known(row, "caveat") ? "~" : "", human_size(resident).text, NULL);
        if (field_known(row, "error"))
            table_row(table, field_text(row, "scenario"), "failed", NULL, NULL,
                      field_text(row, "how"));
        else
            table_row(table, field_text(row, "scenario"), figure,
                      human_size_change(resident - recorded).text,
                      human_size(field_int(row, "virtual_bytes")).text, field_text(row, "how"));
    }
    table_print(table, 2);
}

void answer_print(const json_t *subject, const json_t *rows, const char *when, int64_t calls)
{
    g_autofree char *command = text_shortened(field_text(subject, "command"), 60);
    g_autofree char *doubt = general_doubt(subject, rows);
    const json_t *original = original_row(rows);
    int64_t recorded = field_int(subject, "anonymous_bytes");

    print_paragraph(STYLE_DIM, "%s (pid %d): %s call%s replayed, up to %s", command,
                    (int)field_int(subject, "pid"), human_count(calls).text, plural(calls), when);
    print_finding(subject, rows);
    putchar('\n');
    print_table(subject, rows);
    putchar('\n');
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (field_known(row, "caveat"))
            print_paragraph(STYLE_WARNING, "~ %s is rough: %s.", field_text(row, "scenario"),
                            field_text(row, "caveat"));
    }
    if (doubt != NULL) {
        print_paragraph(STYLE_WARNING, "Take care: %s.", doubt);
    } else {
        int64_t off = llabs(field_int(original, "resident_bytes") - recorded);
        print_paragraph(STYLE_RESET,
                        "The recorded configuration, %s, replays to within %s (%.1f%%) of the "
                        "recording.",
                        field_text(original, "scenario"), human_size(off).text,
                        100.0 * (double)off / (double)MAX(recorded, 1));
    }
    print_paragraph(
        STYLE_RESET,
        "Resident is anonymous memory (RssAnon), with the %s recorded outside the heap.",
        human_size(field_int(subject, "other_resident_bytes")).text);
}

void answer_print_json(const json_t *subject, const json_t *rows)
{
    g_autofree char *doubt = general_doubt(subject, rows);
    if (doubt != NULL)
        print_warning("%s", doubt);
    json_print(rows, stdout);
}
