#include "analyzer/report/report.h"

#include "analyzer/query/selection.h"
#include "analyzer/report/caveats.h"
#include "analyzer/report/sampled.h"
#include "analyzer/report/sites.h"
#include "analyzer/report/verdict.h"
#include "analyzer/report/walked.h"

static json_t *when_of(const struct moment *moment, int64_t snapshot_id)
{
    g_autofree char *when =
        snapshot_id == 0 ? NULL : snapshot_when(moment->db, snapshot_id, moment->error);
    return json_text(when);
}

/* Whether a verdict from another moment adds to the findings already told. */
static bool is_news(const json_t *verdict, const json_t *told)
{
    size_t index;
    json_t *finding;

    if (field_is(verdict, "kind", "healthy") || field_is(verdict, "kind", "unknown"))
        return false;

    json_array_foreach (told, index, finding) {
        if (field_is(finding, "kind", field_text(verdict, "kind")) &&
            field_int(finding, "bytes") >= field_int(verdict, "bytes") / 2)
            return false;
    }
    return true;
}

/* By its end a program may have freed or trimmed everything. The moments most likely to differ are
 * the one with the most free heap (a mark, if one comes close), and the peak. */
static json_t *other_moments(const struct moment *moment, const json_t *findings)
{
    g_autoptr(json_t) candidates = moment_rows(moment, SQL("report/other_moments"), 0);
    g_autoptr(json_t) told = json_copy((json_t *)findings);
    json_t *others = json_array(), *candidate;

    size_t index;

    json_array_foreach (candidates, index, candidate) {
        int64_t id = field_int(candidate, "snapshot_id");
        if (id == moment->snapshot_id)
            continue;
        g_autoptr(json_t) found = verdict_findings(moment->db, id, moment->error);
        json_t *verdict = json_array_get(found, 0);
        bool worth_telling =
            field_int(verdict, "problem") ||
            (field_int(candidate, "is_peak") && !field_int(json_array_get(findings, 0), "problem"));
        if (verdict == NULL || !worth_telling || !is_news(verdict, told))
            continue;
        json_array_append(told, verdict);
        json_array_append_new(others, json_pack("{sI so sO}", "snapshot_id", (json_int_t)id, "when",
                                                when_of(moment, id), "verdict", verdict));
    }
    return others;
}

static json_t *other_processes(const struct moment *moment, int64_t most)
{
    return moment_rows(moment, SQL("report/other_processes"), most);
}

static json_t *totals(const struct moment *moment)
{
    return moment_row(moment, SQL("report/totals"), 0);
}

/* Who commits and decommits inside the program's own reservations. A runtime does it all from one
 * nameless function, so stacks are told apart by their first named frame too. */
static json_t *commit_sites(const struct moment *moment, int64_t most)
{
    return moment_rows(moment, SQL("report/commits"), most);
}

/* Sections whose rows are call sites. Their frames also decide which modules matter. */
static void add_site_sections(const struct moment *moment, json_t *report, int64_t most)
{
    const struct {
        const char *key;
        json_t *rows;
    } sections[] = {
        {"sites", sites_leading(moment, 2 * most)},
        {"leaks", sites_ranked(moment, SQL("sites/leaked"), most)},
        {"mappings", sites_ranked(moment, SQL("sites/mapping"), most)},
        {"commits", commit_sites(moment, most)},
        {"failures", moment_rows(moment, SQL("report/failures"), most)},
        {"pool_leaks", moment_rows(moment, SQL("report/pool_leaks"), 2 * most)},
        {"pool_misuse", moment_rows(moment, SQL("report/pool_misuse"), 2 * most)},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        json_object_set_new(report, sections[i].key, sites_with_frames(moment, sections[i].rows));
}

/* Collects the module of every call site's own frame, anywhere under `value`. */
static void collect_site_modules(json_t *value, json_t *names)
{
    const json_t *frame = json_array_get(json_object_get(value, "frames"), 0);
    const char *key;
    size_t index;
    json_t *part;

    if (frame != NULL) {
        if (field_is(frame, "role", "program") && field_known(frame, "module"))
            json_object_set_new(names, field_text(frame, "module"), json_true());
        return;
    }
    json_array_foreach (value, index, part)
        collect_site_modules(part, names);
    json_object_foreach (value, key, part)
        collect_site_modules(part, names);
}

static json_t *modules_lacking_symbols(const struct moment *moment, json_t *report)
{
    g_autoptr(json_t) names = json_object();
    g_autoptr(json_t) lacking = moment_rows(moment, SQL("report/modules_lacking_symbols"), 0);
    json_t *modules = json_array(), *module;
    size_t index;

    collect_site_modules(report, names);
    json_array_foreach (lacking, index, module) {
        if (json_object_del(names, field_text(module, "name")) == 0)
            json_array_append(modules, module);
    }
    return modules;
}

static void add_findings(const struct moment *moment, json_t *report)
{
    json_t *findings = verdict_findings(moment->db, moment->snapshot_id, moment->error), *finding;
    size_t index;

    json_array_foreach (findings, index, finding)
        sites_with_frames(moment, json_object_get(finding, "sites"));
    json_object_set(report, "verdict", json_array_get(findings, 0));
    json_object_set_new(report, "other_moments", other_moments(moment, findings));
    json_object_set_new(report, "findings", findings);
}

json_t *report_gather(sqlite3 *db, const char *path, int64_t snapshot_id, int64_t most,
                      GError **error)
{
    g_auto(Moment) moment = {0};

    if (!moment_load(&moment, db, snapshot_id, error))
        return NULL;
    g_autoptr(json_t) report =
        json_pack("{si so}", "format_version", REPORT_FORMAT_VERSION, "file", json_text(path));
    json_object_set_new(report, "when", when_of(&moment, snapshot_id));
    add_findings(&moment, report);
    json_object_set(report, "process", moment.process != NULL ? moment.process : json_null());
    json_object_set(report, "snapshot", moment.snapshot != NULL ? moment.snapshot : json_null());
    json_object_set(report, "ledger", moment.ledger);
    json_object_set_new(report, "ledger_errors", sampled_ledger_errors(&moment));
    json_object_set_new(report, "totals", totals(&moment));
    json_object_set_new(report, "holes", moment_rows(&moment, SQL("report/holes"), 0));
    add_site_sections(&moment, report, most);
    if (is_walked(moment.process))
        json_object_set_new(report, "holders", moment_rows(&moment, SQL("walk/holders"), 2 * most));
    json_object_set_new(report, "block_classes", walked_classes(&moment, 2 * most));
    json_object_set_new(report, "pools", moment_rows(&moment, SQL("report/pools"), 2 * most));
    json_t *tree = moment_row(&moment, SQL("holdings/tree"), 0);
    json_object_set_new(report, "tree", tree != NULL ? tree : json_null());
    json_object_set_new(report, "other_processes", other_processes(&moment, most));

    json_t *modules = modules_lacking_symbols(&moment, report);
    json_object_set_new(report, "notes", caveats_of(&moment, modules));
    json_object_set_new(report, "modules_without_symbols", modules);
    return *error == NULL ? g_steal_pointer(&report) : NULL;
}
