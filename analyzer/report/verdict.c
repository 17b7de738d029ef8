#include "analyzer/report/verdict.h"

#include "analyzer/report/finding.h"

/* A problem outranks an explanation, unless it is next to nothing beside it. */
static double weight(const json_t *finding)
{
    if (finding_is_aside(finding))
        return -1;
    return (double)field_int(finding, "bytes") * (field_int(finding, "problem") ? 1e4 : 1);
}

static void sort_by_weight(json_t *findings, size_t first)
{
    for (size_t i = first + 1; i < json_array_size(findings); i++) {
        g_autoptr(json_t) finding = json_incref(json_array_get(findings, i));
        size_t place = i;
        while (place > first && weight(json_array_get(findings, place - 1)) < weight(finding))
            place--;
        json_array_remove(findings, i);
        json_array_insert(findings, place, finding);
    }
}

json_t *verdict_findings(sqlite3 *db, int64_t snapshot_id, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) findings = json_array();
    g_auto(Moment) moment = {0};

    if (moment_load(&moment, db, snapshot_id, &failure)) {
        /* Running out comes first, however few bytes were asked for. */
        find_failures(&moment, findings);
        find_limits(&moment, findings);
        size_t urgent = json_array_size(findings);

        find_heap_waste(&moment, findings);
        find_growth(&moment, findings);
        find_copied_pages(&moment, findings);
        find_invalid_requests(&moment, findings);
        find_pool_misuse(&moment, findings);
        find_usage(&moment, findings);
        sort_by_weight(findings, urgent);
    }
    if (failure != NULL) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    return g_steal_pointer(&findings);
}
