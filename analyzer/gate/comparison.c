/* Judges a run against a baseline. */
#include "analyzer/gate/listing.h"
#include "analyzer/gate/matching.h"

enum {
    DEFAULT_PERCENT = 2,
    DEFAULT_THREADED_PERCENT = 10,
    DEFAULT_BYTES = 512,
    DEFAULT_THREADED_SHARE = 100, /* a total may also gain this fraction of itself */
    DEFAULT_PEAK_PERCENT = 10,
    PEAK_BYTES = 1 << 20,
    MAX_IMPROVEMENTS = 10,
};

static const struct {
    const char *name, *title;
    const char *verb, *unit; /* around a site's bytes */
} words[SITE_KINDS] = {
    [SITE_LOST] = {BASELINE_CHECKS "lost", "lost", "loses", ""},
    [SITE_LEAK] = {BASELINE_CHECKS "leaks", "unfreed", "leaves", " unfreed"},
    [SITE_MAPPING] = {BASELINE_CHECKS "unreleased_mappings", "mapped and never released", "leaves",
                      " mapped"},
    [SITE_GROWTH] = {BASELINE_CHECKS "growth", "growth of memory that is freed before exit",
                     "grows by", " a mark"},
    [SITE_PEAK] = {BASELINE_CHECKS "peak_live_bytes", "peak live", "holds up to", ""},
};

struct comparison {
    const struct gate *gate;
    json_t *result;
    const struct footprint *run, *baseline;
    bool threaded;
};

static int64_t allowance(int64_t baseline_bytes, double percent, int64_t bytes)
{
    double allowed = (double)baseline_bytes * percent / 100 + (double)bytes;
    return (int64_t)MIN(allowed, (double)(INT64_MAX / 2));
}

/* How far a figure may move from `baseline_bytes`. */
static int64_t tolerance(const struct comparison *comparison, enum site_kind kind,
                         int64_t baseline_bytes, bool is_total)
{
    const struct gate_request *asked = comparison->gate->request;
    if (kind == SITE_LOST)
        return allowance(baseline_bytes, MAX(asked->tolerance_percent, 0),
                         MAX(asked->tolerance_bytes, 0));
    double percent = comparison->threaded ? DEFAULT_THREADED_PERCENT : DEFAULT_PERCENT;
    int64_t share = comparison->threaded && is_total ? baseline_bytes / DEFAULT_THREADED_SHARE : 0;
    return allowance(
        baseline_bytes, asked->tolerance_percent >= 0 ? asked->tolerance_percent : percent,
        asked->tolerance_bytes >= 0 ? asked->tolerance_bytes : MAX(DEFAULT_BYTES, share));
}

static void list_account(const struct comparison *comparison, json_t *check, enum site_kind kind,
                         const struct account *account, GError **error)
{
    const struct site *site = account->site;
    int64_t paid = MAX(site->bytes - account->open_bytes, 0);
    g_autoptr(GString) predicate = g_string_new(NULL);
    g_string_printf(predicate, "%s %s%s", words[kind].verb, human_size(site->bytes).text,
                    words[kind].unit);
    if (kind == SITE_LEAK || kind == SITE_LOST)
        g_string_append_printf(predicate, " in %s block%s", human_count(site->count).text,
                               plural(site->count));
    if (kind == SITE_LOST && account->counterpart != NULL)
        g_string_append_printf(predicate, ", against the baseline's %s",
                               human_count(account->counterpart->count).text);
    else if (paid == 0 && kind != SITE_PEAK)
        g_string_append(predicate, kind == SITE_LOST ? ", and loses none in the baseline"
                                                     : ", and is not in the baseline");
    else if (paid > 0)
        g_string_append_printf(predicate, ", %s more than the baseline's %s",
                               human_size(account->open_bytes).text, human_size(paid).text);
    json_t *listed =
        list_site(comparison->gate, check, kind, site, site->bytes, predicate->str, error);
    json_object_set_new(listed, "baseline_value", json_integer(paid));
}

static void mention_improvements(const struct comparison *comparison, enum site_kind kind,
                                 const GArray *unspent)
{
    int count = 0;
    for (guint i = 0; i < unspent->len; i++) {
        const struct account *account = &g_array_index(unspent, struct account, i);
        const struct site *site = account->site;
        if (account->open_bytes <= tolerance(comparison, kind, site->bytes, false) ||
            ++count > MAX_IMPROVEMENTS)
            continue;
        result_remark(comparison->result, "improvements", "%s %s %s%s, down from %s",
                      site->identity->len > 0 ? (char *)site->identity->pdata[0] : "unnamed code",
                      words[kind].verb, human_size(MAX(site->bytes - account->open_bytes, 0)).text,
                      words[kind].unit, human_size(site->bytes).text);
    }
    if (count > MAX_IMPROVEMENTS)
        result_remark(comparison->result, "improvements", "and %d more", count - MAX_IMPROVEMENTS);
}

static bool offends(const struct comparison *comparison, enum site_kind kind,
                    const struct account *account, bool however_small)
{
    int64_t paid = account->site->bytes - account->open_bytes;
    int64_t allowed = however_small ? 0 : tolerance(comparison, kind, MAX(paid, 0), false);
    /* Where a growing site's blocks are leaks, the comparison of leaks speaks for it. */
    return account->open_bytes > allowed && !account->site->leaked;
}

static json_t *add_total_check(const struct comparison *comparison, enum site_kind kind,
                               int64_t before, guint offenders)
{
    int64_t total = footprint_bytes(comparison->run, kind, false);
    int64_t limit = before + tolerance(comparison, kind, before, true);
    g_autofree char *reason =
        offenders > 0
            ? g_strdup_printf("; %u site%s above it", offenders, offenders == 1 ? " is" : "s are")
            : g_strdup(total > limit ? "; small rises add up to more than the tolerance" : "");
    json_t *check = result_add_check(comparison->result, words[kind].name, *reason == '\0',
                                     "%s: %s against the baseline's %s%s", words[kind].title,
                                     human_size(total).text, human_size(before).text, reason);
    check_set_figure(check, total, limit);
    return check;
}

static json_t *add_lost_check(const struct comparison *comparison, guint offenders)
{
    int64_t bytes = footprint_bytes(comparison->run, SITE_LOST, false);
    int64_t blocks = footprint_count(comparison->run, SITE_LOST);
    json_t *check =
        result_add_check(comparison->result, words[SITE_LOST].name, offenders == 0,
                         "lost: %s in %s block%s against the baseline's %s; %u site%s above it",
                         human_size(bytes).text, human_count(blocks).text, plural(blocks),
                         human_count(footprint_count(comparison->baseline, SITE_LOST)).text,
                         offenders, offenders == 1 ? " is" : "s are");
    check_set_figure(check, offenders, 0);
    return check;
}

static json_t *add_growth_check(const struct comparison *comparison, guint offenders)
{
    json_t *check = result_add_check(comparison->result, words[SITE_GROWTH].name, offenders == 0,
                                     "%s: %u site%s above the baseline", words[SITE_GROWTH].title,
                                     offenders, plural(offenders));
    check_set_figure(check, offenders, 0);
    return check;
}

static void compare_sites(const struct comparison *comparison, enum site_kind kind, GError **error)
{
    struct matching matching = match_sites(comparison->run, comparison->baseline, kind);
    g_autoptr(GArray) unpaid = matching.run, unspent = matching.baseline;
    int64_t before = footprint_bytes(comparison->baseline, kind, false);
    guint offenders = 0;
    for (guint i = 0; i < unpaid->len; i++)
        offenders += offends(comparison, kind, &g_array_index(unpaid, struct account, i), false);
    json_t *check = kind == SITE_GROWTH ? add_growth_check(comparison, offenders)
                    : kind == SITE_LOST ? add_lost_check(comparison, offenders)
                                        : add_total_check(comparison, kind, before, offenders);
    for (guint i = 0; i < unpaid->len && !field_int(check, "passed"); i++) {
        const struct account *account = &g_array_index(unpaid, struct account, i);
        if (offends(comparison, kind, account, offenders == 0))
            list_account(comparison, check, kind, account, error);
    }
    mention_improvements(comparison, kind, unspent);
}

/* The site that rose most, and any other that explains a tenth of the rise. */
static void list_peak_sites(const struct comparison *comparison, json_t *check, int64_t rise_bytes,
                            GError **error)
{
    struct matching matching = match_sites(comparison->run, comparison->baseline, SITE_PEAK);
    g_autoptr(GArray) unpaid = matching.run;
    g_array_unref(matching.baseline);
    for (guint i = 0; i < unpaid->len; i++) {
        const struct account *account = &g_array_index(unpaid, struct account, i);
        if (i == 0 || account->open_bytes >= rise_bytes / 10)
            list_account(comparison, check, SITE_PEAK, account, error);
    }
}

static void compare_peaks(const struct comparison *comparison, GError **error)
{
    int64_t peak = field_int(comparison->run->totals, "peak_live_bytes");
    int64_t before = field_int(comparison->baseline->totals, "peak_live_bytes");
    double percent = comparison->gate->request->peak_tolerance_percent;
    int64_t allowed = allowance(before, percent >= 0 ? percent : DEFAULT_PEAK_PERCENT, PEAK_BYTES);
    g_autofree char *message = g_strdup_printf("peak live: %s against the baseline's %s",
                                               human_size(peak).text, human_size(before).text);
    if (peak < before - allowed)
        result_remark(comparison->result, "improvements", "%s", message);
    /* How far threads' work overlaps changes from run to run, and the peak with it. */
    if (comparison->threaded && percent < 0) {
        if (peak > before + allowed)
            result_remark(comparison->result, "warnings",
                          "%s; give --peak-tolerance to gate the peak of a run with threads",
                          message);
        return;
    }
    json_t *check = result_add_check(comparison->result, words[SITE_PEAK].name,
                                     peak <= before + allowed, "%s", message);
    check_set_figure(check, peak, before + allowed);
    if (peak > before + allowed)
        list_peak_sites(comparison, check, peak - before, error);
}

/* A program that probes for room fails any number of times, so only the first failure is news. */
static void compare_failures(const struct comparison *comparison, GError **error)
{
    int64_t count = field_int(comparison->run->totals, "failed_allocations");
    if (count == 0 || field_int(comparison->baseline->totals, "failed_allocations") > 0)
        return;
    json_t *check = result_add_check(comparison->result, BASELINE_CHECKS "failed_allocations",
                                     false, "failed allocations: %s, and the baseline has none",
                                     human_count(count).text);
    check_set_figure(check, count, 0);
    g_autoptr(json_t) rows = query_rows(comparison->gate->db, SQL("gate/failures"), NULL, error);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        g_autofree char *predicate = g_strdup_printf(
            "fails to get %s (%s)", field_size(row, "size_bytes").text, field_text(row, "cause"));
        list_stack(comparison->gate, check, field_int(row, "stack_id"),
                   field_int(row, "size_bytes"), predicate, error);
    }
}

void check_baseline(const struct gate *gate, const struct footprint *baseline, GError **error)
{
    bool threaded = statement_int(gate->db, SQL("gate/has_threads"), NULL, error);
    struct comparison comparison = {gate, gate->result, gate->run, baseline, threaded};
    if (baseline->scanned && gate->run->scanned && !gate->request->no_scan)
        compare_sites(&comparison, SITE_LOST, error);
    for (int kind = SITE_LEAK; kind <= SITE_GROWTH; kind++)
        compare_sites(&comparison, kind, error);
    compare_peaks(&comparison, error);
    compare_failures(&comparison, error);
}
