/* Call sites and mappings that keep growing. */
#include "analyzer/report/finding.h"
#include "common/base/text.h"

enum { FEWEST_MARKS = 4, WIDEST_LABEL = 40 };

/* The growing functions of the series that grows most, fastest first. */
static json_t *growing_functions(const struct moment *moment)
{
    return moment_rows(moment, SQL("growth/growing_functions"), FINDING_SITES);
}

static bool is_collected(const struct moment *moment)
{
    const struct runtime *runtime = moment_runtime(moment);
    return runtime != NULL && runtime->collected;
}

/* Without marks, a short run that grows may be a job that builds up its data, or a runtime that is
 * warming up. A job frees that data again, or slows down; and a compiler's share is small. */
static bool may_be_ordinary(const struct moment *moment, const json_t *row, bool steady,
                            int64_t resident_bytes)
{
    int64_t age_ns =
        field_int(moment->process, "ended_ns") - field_int(moment->process, "started_ns");

    if (age_ns >= 60 * NS_PER_SECOND)
        return false;
    if (field_int(row, "freed_at_end"))
        return true;
    return (moment_is_exit(moment) || is_collected(moment)) &&
           (!steady || resident_bytes < moment->resident_bytes / 10);
}

static json_t *add_growth(json_t *findings, const char *kind, const char *title, int64_t bytes,
                          bool is_leak)
{
    json_t *finding = finding_add(findings, kind, title, MAX(bytes, 0));

    if (is_leak)
        finding_set_cause(finding, "leak");
    else
        finding_set_harmless(finding);
    return finding;
}

/* What a finding of growth must add about its evidence. */
static void qualify(json_t *finding, int64_t grown_bytes, bool marked)
{
    if (field_int(finding, "bytes") < grown_bytes / 2)
        finding_say(finding, "Only %s of it is resident.", field_size(finding, "bytes").text);
    if (!marked)
        finding_advise(finding, "Time alone cannot tell a leak from a cache that is still filling: "
                                "`fragtrace mark` the same point of each cycle to be sure.");
}

static json_t *sites_of_first_series(const json_t *rows)
{
    const json_t *label = json_object_get(json_array_get(rows, 0), "label");
    json_t *sites = json_array(), *row;
    size_t index;

    json_array_foreach (rows, index, row) {
        if (!json_equal(json_object_get(row, "label"), label))
            continue;
        json_t *site = site_new(row, field_int(row, "stacks"), field_int(row, "bytes"));
        json_object_set(site, "resident_bytes", json_object_get(row, "resident_bytes"));
        json_array_append_new(sites, site);
    }
    return sites;
}

static void find_growing_sites(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) rows = growing_functions(moment);
    const json_t *first = json_array_get(rows, 0);
    int64_t bytes = field_int(first, "all_bytes");
    int64_t resident_bytes = field_int(first, "all_resident_bytes");
    bool marked = field_known(first, "label");
    bool slight = MAX(bytes, resident_bytes) < MAX(256 * KIB, moment->resident_bytes / 50);

    /* A runtime's compiler keeps a little more whenever it compiles, whatever the program does. */
    if (first == NULL || (slight && (!marked || moment_runtime(moment) != NULL)))
        return;
    bool steady = field_int(first, "bytes") >=
                  field_int(first, "grown_bytes") / field_int(first, "marks") / 3 * 2;
    json_t *finding = add_growth(findings, "growth", "Growth", resident_bytes,
                                 marked || !may_be_ordinary(moment, first, steady, resident_bytes));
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
    finding_advise(finding, "Unless the program is meant to keep more and more, this is a leak, "
                            "reachable or not: free those blocks, or bound whatever holds them.");
    qualify(finding, bytes, marked);
}

static const struct mapping_type {
    const char *type, *name, *remedy;
} mapping_types[] = {
    {"anonymous", "Anonymous mappings", "Unmap or reuse them when their work is done."},
    {"shared", "Shared mappings", "Unmap or detach them when their work is done."},
    {"file", "Mapped files", "Unmap them when their work is done."},
    {"stack", "Threads' stacks", "End those threads when their work is done, or use a pool."},
};

static const struct mapping_type *type_of(const json_t *row)
{
    const struct mapping_type *type = mapping_types;
    while (!field_is(row, "type", type->type))
        type++;
    return type;
}

/* The first row, unless threads that ended unjoined already explain it. */
static const json_t *first_unexplained(const json_t *rows, const json_t *findings)
{
    const json_t *first = json_array_get(rows, 0);
    bool explained =
        field_is(first, "type", "stack") && findings_with(findings, "unjoined_threads");
    return explained ? json_array_get(rows, 1) : first;
}

static void advise_unmapping(const struct moment *moment, json_t *finding, const json_t *row)
{
    const struct runtime *runtime = moment_runtime(moment);

    if (runtime != NULL && field_is(row, "type", "anonymous"))
        finding_advise(finding, "Objects inside the %s heap are not visible. %s", runtime->name,
                       runtime->advice);
    else
        finding_advise(finding, "%s", type_of(row)->remedy);
}

static void find_rising_mappings(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) rows = moment_rows(moment, SQL("growth/rising_mappings"), FEWEST_MARKS);
    const json_t *series = first_unexplained(rows, findings);
    int64_t bytes = field_int(series, "bytes"), marks = field_int(series, "marks");

    if (series == NULL || (is_collected(moment) && field_int(series, "resident_bytes") < 4 * MIB))
        return;
    json_t *finding = add_growth(findings, "mapped_growth", "Growing mappings",
                                 field_int(series, "resident_bytes"), true);
    const json_t *site = finding_blame(finding, sites_between(moment, SQL("sites/grown_mappings"),
                                                              field_int(series, "first_id"),
                                                              field_int(series, "last_id")));
    g_autofree char *name = site_name(moment, site);
    g_autofree char *label = text_shortened(field_text(series, "label"), WIDEST_LABEL);

    finding_say(finding,
                "%s grow by %s from one \"%s\" to the next: %s over %s of them. Most is in ranges "
                "mapped by %s.",
                type_of(series)->name, human_size(bytes / (marks - 1)).text, label,
                human_size(bytes).text, human_count(marks).text, name);
    advise_unmapping(moment, finding, series);
    qualify(finding, bytes, true);
}

static void find_creeping_mappings(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) rows = moment_rows(moment, SQL("growth/creeping_mappings"), FINDING_SITES);
    const json_t *row = first_unexplained(rows, findings);
    int64_t bytes = field_int(row, "resident_bytes");

    /* A server starts threads as its clients come. */
    if (bytes <
        MAX(field_is(row, "type", "stack") ? 16 * MIB : 4 * MIB, moment->resident_bytes / 20))
        return;
    /* A collected heap grows until it is warm, however steadily. */
    bool steady = field_int(row, "bytes") >= field_int(row, "size_bytes") / 3 &&
                  !(is_collected(moment) && field_is(row, "type", "anonymous"));
    bool ordinary = may_be_ordinary(moment, row, steady, bytes);
    json_t *finding = add_growth(findings, "mapped_growth", "Growing mappings", bytes, !ordinary);
    g_autofree char *name = site_name(
        moment,
        finding_blame(finding, json_pack("[o]", site_new(row, field_int(row, "stacks"), bytes))));

    finding_say(finding, "%s from %s grow steadily: by %s in the last %s, to %s.",
                type_of(row)->name, name, field_size(row, "bytes").text,
                human_time(field_int(row, "span_ns")).text, field_size(row, "size_bytes").text);
    advise_unmapping(moment, finding, row);
    qualify(finding, field_int(row, "size_bytes"), false);
}

/* Repeated marks show repeated work, so any growth across them is suspect. Otherwise only time has
 * passed, and a short batch job builds up data until it finishes. */
void find_growth(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) repeated = moment_row(moment, SQL("growth/repeated_mark"), 0);
    int64_t age_ns =
        field_int(moment->snapshot, "time_ns") - field_int(moment->process, "started_ns");

    if (repeated == NULL && age_ns < 3 * NS_PER_SECOND)
        return;
    find_growing_sites(moment, findings);
    (repeated != NULL ? find_rising_mappings : find_creeping_mappings)(moment, findings);
}
