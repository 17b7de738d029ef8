/* Call sites and mappings that keep growing. */
#include <inttypes.h>

#include "analyzer/report/finding.h"
#include "common/base/text.h"

enum { FEWEST_MARKS = 4, WIDEST_LABEL = 40 };

/* Repeated marks show repeated work, so any growth across them is suspect. Periodic snapshots show
 * only that time passed, and a short batch job builds up data until it finishes. The `growth` view
 * is costly, so this is asked first. */
static bool has_series(const struct moment *moment)
{
    g_autoptr(json_t) repeated = moment_row(moment, SQL("growth/repeated_mark"), 0);
    int64_t age_ns =
        field_int(moment->snapshot, "time_ns") - field_int(moment->process, "started_ns");
    return repeated != NULL || age_ns >= 3 * NS_PER_SECOND;
}

/* The growing functions of the series that grows most, fastest first. */
static json_t *growing_functions(const struct moment *moment)
{
    return moment_rows(moment, SQL("growth/growing_functions"), FINDING_SITES);
}

/* A job builds up data and then frees it. So does a leaking service that tidies up on its way out,
 * but that runs for longer. */
static bool looks_like_a_job(const struct moment *moment, const json_t *growing)
{
    int64_t age_ns =
        field_int(moment->process, "ended_ns") - field_int(moment->process, "started_ns");
    return !field_known(growing, "label") && field_int(growing, "freed_at_end") &&
           age_ns < 60 * NS_PER_SECOND;
}

static json_t *sites_of_first_series(const json_t *rows)
{
    const json_t *label = json_object_get(json_array_get(rows, 0), "label");
    json_t *sites = json_array(), *row;
    size_t index;

    json_array_foreach (rows, index, row) {
        if (json_equal(json_object_get(row, "label"), label))
            json_array_append_new(sites,
                                  site_new(row, field_int(row, "stacks"), field_int(row, "bytes")));
    }
    return sites;
}

static void find_growing_sites(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) rows = has_series(moment) ? growing_functions(moment) : NULL;
    const json_t *first = json_array_get(rows, 0);
    int64_t bytes = field_int(first, "all_bytes");
    bool marked = field_known(first, "label");
    bool slight = bytes < 256 * KIB || bytes < moment->resident_bytes / 50;

    /* A runtime's compiler keeps a little more whenever it compiles, whatever the program does. */
    if (first == NULL || (slight && (!marked || moment_runtime(moment) != NULL)))
        return;
    json_t *finding = finding_add(findings, "growth", "Growth", bytes);
    g_autofree char *name = site_name(moment, finding_blame(finding, sites_of_first_series(rows)));
    g_autofree char *label = text_shortened(field_text(first, "label"), WIDEST_LABEL);

    if (marked)
        finding_say(finding,
                    "Live memory from %s is growing by %s at each \"%s\": %s over %s marks, with "
                    "no sign of levelling off.",
                    name, field_size(first, "bytes").text, label,
                    field_size(first, "grown_bytes").text, field_count(first, "marks").text);
    else if (field_int(first, "freed_at_end"))
        finding_say(finding,
                    "Live memory from %s kept growing, by %s, and was freed only at the end. In a "
                    "service that would be a leak.",
                    name, field_size(first, "grown_bytes").text);
    else
        finding_say(finding,
                    "Live memory from %s is growing as the program runs: %s so far, with no sign "
                    "of levelling off.",
                    name, field_size(first, "grown_bytes").text);
    if (field_int(first, "functions") > 1)
        finding_say(finding, "In all, %s functions grew by %s.",
                    field_count(first, "functions").text, human_size(bytes).text);
    if (looks_like_a_job(moment, first))
        finding_set_harmless(finding);
    finding_advise(finding, "Unless the program is meant to keep more and more, this is a leak, "
                            "reachable or not: free those blocks, or bound whatever holds them.");
}

/* The label across which the program's own committed mappings rise most, if they rise at most of
 * its marks and are still rising in the later half. */
static json_t *rising_series(const struct moment *moment)
{
    return moment_row(moment, SQL("growth/rising_mappings"), FEWEST_MARKS);
}

static void find_growing_mappings(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) series = rising_series(moment);
    int64_t bytes = field_int(series, "bytes"), marks = field_int(series, "marks");

    if (bytes < 4 * MIB)
        return;
    json_t *finding = finding_add(findings, "mapped_growth", "Growing mappings", bytes);
    const json_t *site =
        finding_blame(finding, sites_grown(moment, field_int(series, "first_id"),
                                           field_int(series, "last_id"), FINDING_SITES));
    g_autofree char *name = site_name(moment, site);
    g_autofree char *label = text_shortened(field_text(series, "label"), WIDEST_LABEL);
    const struct runtime *runtime = moment_runtime(moment);

    finding_say(finding,
                "Committed bytes in the program's own mappings grow by %s from one \"%s\" to the "
                "next: %s over %" PRId64 " of them. Most is in ranges mapped by %s.",
                human_size(bytes / (marks - 1)).text, label, human_size(bytes).text, marks, name);
    if (runtime != NULL)
        finding_advise(finding, "Objects inside the %s heap are not visible. %s", runtime->name,
                       runtime->advice);
    else
        finding_advise(finding, "Unmap or reuse those ranges when their work is done.");
}

void find_growth(const struct moment *moment, json_t *findings)
{
    find_growing_sites(moment, findings);
    find_growing_mappings(moment, findings);
}
