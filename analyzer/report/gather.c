#include "analyzer/report/report.h"

#include "analyzer/diagnosis/site_names.h"
#include "analyzer/diagnosis/site_ranking.h"
#include "analyzer/query/selection.h"
#include "analyzer/query/stack.h"
#include "analyzer/report/caveats.h"
#include "analyzer/report/leading_sites.h"
#include "analyzer/report/next_steps.h"
#include "analyzer/report/workers.h"

static json_t *when_of(const struct moment *moment, int64_t snapshot_id)
{
    g_autofree char *when =
        snapshot_id == 0 ? NULL : snapshot_when(moment->life->db, snapshot_id, moment->error);
    return json_text(when);
}

/* Adds `frames`, the script_ keys and any `mixed_frames` to each object. Returns `sites`. */
static json_t *sites_with_frames(const struct moment *moment, json_t *sites)
{
    FOR_EACH_ITEM (site, sites) {
        int64_t stack_id = field_int(site, "stack_id");
        json_object_update_new(site, moment_row(moment, SQL("sites/script"), stack_id));
        json_object_set_new(site, "frames",
                            stack_frames(moment->life->reader, stack_id,
                                         field_text(site, "function"), moment->error));
        if (field_known(site, "script_name"))
            json_object_set_new(site, "mixed_frames",
                                stack_mixed_frames(moment->life->reader, stack_id, moment->error));
    }
    return sites;
}

static json_t *findings_at(struct diagnosis *diagnosis, int64_t snapshot_id)
{
    json_t *findings = diagnosis_findings(diagnosis, snapshot_id);

    FOR_EACH_ITEM (finding, findings)
        sites_with_frames(diagnosis_moment(diagnosis, snapshot_id),
                          json_object_get(finding, "sites"));
    return findings;
}

static json_t *other_moments(struct diagnosis *diagnosis, const struct moment *moment)
{
    g_autoptr(GArray) ids = diagnosis_other_moments(diagnosis, moment->snapshot_id);
    json_t *others = json_array();

    for (guint i = 0; i < ids->len; i++) {
        int64_t id = g_array_index(ids, int64_t, i);
        g_autoptr(json_t) findings = findings_at(diagnosis, id);
        json_array_append_new(others, json_pack("{sI so sO}", "snapshot_id", (json_int_t)id, "when",
                                                when_of(moment, id), "verdict",
                                                json_array_get(findings, 0)));
    }
    return others;
}

/* Why the report opens where it does. */
static const char *reason_for(const json_t *verdict)
{
    if (field_is(verdict, "kind", "healthy") || field_is(verdict, "kind", "unknown"))
        return NULL;
    return field_int(verdict, "problem") ? "its worst moment" : "its fullest moment";
}

/* `figure` of each category that has one. */
static json_t *ledger_of(const struct moment *moment, const char *figure, bool with_zeros)
{
    g_autoptr(json_t) rows = moment_rows(moment, SQL("report/ledger"), 0);
    json_t *ledger = json_object();

    FOR_EACH_ITEM (row, rows) {
        if (with_zeros || field_int(row, figure) > 0)
            json_object_set(ledger, field_text(row, "category"), json_object_get(row, figure));
    }
    return ledger;
}

static json_t *block_classes(const struct moment *moment, int64_t most)
{
    json_t *classes = moment_rows(moment, SQL("walk/classes"), most);

    FOR_EACH_ITEM (class, classes)
        json_object_set_new(class, "name", json_text(block_class_name(class)));
    return classes;
}

/* One line of the ledger may be half of the process. */
static json_t *largest_mappings(const struct moment *moment, const json_t *findings, int64_t most)
{
    FOR_EACH_ITEM (finding, findings) {
        if (field_is(finding, "kind", "mapped"))
            return moment_rows(moment, SQL("report/largest_mappings"), most);
    }
    return json_array();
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
        {"leaks", sites_ranked(moment, SITES(SQL("sites/leaked")), most)},
        {"mappings", moment_rows(moment, SQL("report/mappings"), most)},
        {"largest_mappings",
         largest_mappings(moment, json_object_get(report, "findings"), 2 * most)},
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
    json_t *modules = json_array();

    collect_site_modules(report, names);
    FOR_EACH_ITEM (module, lacking) {
        if (json_object_del(names, field_text(module, "name")) == 0)
            json_array_append(modules, module);
    }
    return modules;
}

static json_t *or_null(json_t *value)
{
    return value != NULL ? value : json_null();
}

json_t *report_gather(struct diagnosis *diagnosis, const char *path, int64_t snapshot_id,
                      bool was_chosen, int64_t most)
{
    const struct moment *moment = diagnosis_moment(diagnosis, snapshot_id);
    json_t *findings = findings_at(diagnosis, snapshot_id), *verdict = json_array_get(findings, 0);
    json_t *report = json_pack(
        "{si so so so sO}", "format_version", REPORT_FORMAT_VERSION, "file", json_text(path),
        "when", when_of(moment, snapshot_id), "why",
        json_text(was_chosen && (moment->known & KNOWN_STACKS) ? reason_for(verdict) : NULL),
        "verdict", verdict);

    json_object_set_new(report, "other_moments", other_moments(diagnosis, moment));
    json_object_set_new(report, "other_workers", workers_compare(diagnosis, moment, findings));
    json_object_set_new(report, "findings", findings);
    json_object_set(report, "process", or_null(moment->process));
    json_object_set(report, "snapshot", or_null(moment->snapshot));
    json_object_set_new(report, "ledger", ledger_of(moment, "bytes", true));
    json_object_set_new(report, "ledger_errors", ledger_of(moment, "error_bytes", false));
    json_object_set_new(report, "totals", moment_row(moment, SQL("report/totals"), 0));
    json_object_set_new(report, "holes", moment_rows(moment, SQL("report/holes"), 0));
    add_site_sections(moment, report, most);
    if (moment_is_walked(moment))
        json_object_set_new(report, "holders", moment_rows(moment, SQL("walk/holders"), 2 * most));
    json_object_set_new(report, "block_classes", block_classes(moment, 2 * most));
    json_object_set_new(report, "pools", moment_rows(moment, SQL("report/pools"), 2 * most));
    json_object_set_new(report, "tree", or_null(moment_row(moment, SQL("holdings/tree"), 0)));
    json_object_set_new(report, "other_processes",
                        moment_rows(moment, SQL("report/other_processes"), most));

    json_t *modules = modules_lacking_symbols(moment, report);
    json_object_set_new(report, "notes", caveats_of(moment, modules));
    json_object_set_new(report, "modules_without_symbols", modules);
    json_object_set_new(report, "next_steps", next_steps(moment, report));
    return report;
}
