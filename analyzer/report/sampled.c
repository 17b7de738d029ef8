#include "analyzer/report/sampled.h"

#include "common/model/sample.h"

#define ESTIMATE_SENTENCE "This is estimated from a sample, to within %s."

static int64_t error_of(const struct moment *moment, int64_t bytes)
{
    return (int64_t)sample_error(field_int(moment->process, "sample_rate"),
                                 field_int(moment->process, "page_bytes"), MAX(bytes, 0));
}

json_t *sampled_ledger_errors(const struct moment *moment)
{
    g_autoptr(json_t) rows = moment_rows(moment, SQL("report/ledger"), 0);
    json_t *errors = json_object(), *row;
    size_t index;

    json_array_foreach (rows, index, row) {
        if (field_int(row, "error_bytes") > 0)
            json_object_set(errors, field_text(row, "category"),
                            json_object_get(row, "error_bytes"));
    }
    return errors;
}

static int64_t category_error(const json_t *errors, const char *category)
{
    return json_integer_value(json_object_get(errors, category));
}

/* 0 for a finding whose bytes come from the kernel. */
static int64_t finding_error(const struct moment *moment, const json_t *errors,
                             const json_t *finding)
{
    if (field_is(finding, "kind", "growth") || field_is(finding, "kind", "huge_pages"))
        return error_of(moment, field_int(finding, "bytes"));
    if (field_is(finding, "kind", "live_data"))
        return category_error(errors, "live") + category_error(errors, "padding");
    return category_error(errors, field_text(finding, "kind"));
}

static void qualify_sites(const struct moment *moment, json_t *finding)
{
    json_t *sites = json_object_get(finding, "sites"), *site;
    const json_t *first = json_array_get(sites, 0), *second = json_array_get(sites, 1);
    int64_t bytes = field_int(first, "bytes"), rival_bytes = field_int(second, "bytes");
    size_t index;

    json_array_foreach (sites, index, site)
        json_object_set_new(site, "error_bytes",
                            json_integer(error_of(moment, field_int(site, "bytes"))));
    /* Growth has had a test of its own, and a caller's total includes the sites below it. */
    if (first == NULL || field_is(finding, "kind", "growth") ||
        json_object_get(first, "callees") != NULL ||
        bytes - rival_bytes > error_of(moment, bytes + rival_bytes))
        return;
    g_autofree char *name = second != NULL ? site_name(moment, second) : g_strdup("another site");
    finding_say(finding, "The sample cannot rule out that %s has as much.", name);
}

static void withdraw_cause(json_t *finding, const char *reason)
{
    finding_set_cause(finding, NULL);
    json_array_clear(json_object_get(finding, "remedies"));
    json_object_set_new(finding, "remedy", json_null());
    finding_say(finding, "%s", reason);
    finding_advise(finding, FULL_TRACE_ADVICE);
}

/* Survivors are what is left of a heap that was full. Arenas, alignment, shrunk blocks and threads'
 * caches leave free memory that was never all in use, and only a full trace tells those apart. */
static void qualify_cause(const struct moment *moment, json_t *finding)
{
    int64_t freed_bytes =
        field_int(moment->process, "peak_live_bytes") - field_int(moment->snapshot, "live_bytes");

    if (field_is(finding, "cause", "survivors") && freed_bytes < field_int(finding, "bytes") / 2)
        withdraw_cause(finding,
                       "Most of it was never in use at once, and a sample cannot show why.");
    else if (field_is(finding, "kind", "padding"))
        withdraw_cause(finding, "A sample cannot tell rounding from what realloc cut off.");
}

static void add_too_thin(const struct moment *moment, json_t *findings, int64_t error_bytes)
{
    json_t *finding = finding_add(findings, "unknown", "Cannot tell", error_bytes);

    finding_set_harmless(finding);
    finding_say(finding,
                "One page in %s is too few for this process: %s of the %s resident may be in use "
                "or free.",
                field_count(moment->process, "sample_rate").text, human_size(error_bytes).text,
                human_size(moment->resident_bytes).text);
    finding_advise(finding, "Record it again with a lower --sample.");
}

void sampled_qualify(const struct moment *moment, json_t *findings)
{
    if (!is_sampled(moment->process))
        return;
    g_autoptr(json_t) errors = sampled_ledger_errors(moment);
    int64_t doubt_bytes = 0, free_error = category_error(errors, "pinned");

    for (size_t i = json_array_size(findings); i-- > 0;) {
        json_t *finding = json_array_get(findings, i);
        int64_t error = finding_error(moment, errors, finding);
        bool too_thin = field_is(finding, "kind", "healthy")
                            ? is_substantial(moment, free_error)
                            : error > field_int(finding, "bytes") / 3 * 2 &&
                                  !field_is(finding, "kind", "growth");
        if (too_thin) {
            doubt_bytes = MAX(doubt_bytes, MAX(error, free_error));
            json_array_remove(findings, i);
        } else if (error > 0) {
            json_object_set_new(finding, "error_bytes", json_integer(error));
            finding_say(finding, ESTIMATE_SENTENCE, human_size(error).text);
            qualify_sites(moment, finding);
            qualify_cause(moment, finding);
        } else if (field_is(finding, "kind", "healthy")) {
            error = MAX(free_error, field_int(moment->snapshot, "live_error_bytes"));
            finding_say(finding, ESTIMATE_SENTENCE, human_size(error).text);
        }
    }
    if (doubt_bytes > 0 && !findings_with(findings, NULL))
        add_too_thin(moment, findings, doubt_bytes);
}

char *sampled_note(const struct moment *moment)
{
    return g_strdup_printf(
        "Blocks were recorded on one page in %s, so figures about them are estimates: a site's 10 "
        "MiB is within %s, and 100 MiB within %s, 19 times in 20. Small sites may be missing. The "
        "kernel's totals and the mappings are exact.",
        field_count(moment->process, "sample_rate").text,
        human_size(error_of(moment, 10 * MIB)).text, human_size(error_of(moment, 100 * MIB)).text);
}
