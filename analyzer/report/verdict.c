#include "analyzer/report/verdict.h"

#include "analyzer/report/finding.h"
#include "analyzer/report/sampled.h"

static int rank(const json_t *finding)
{
    return field_int(finding, "problem") ? 2 : !finding_is_aside(finding);
}

/* Lost blocks lead, unless they are nothing beside a large problem. */
static int64_t weight(const json_t *finding)
{
    int64_t bytes = field_int(finding, "bytes");
    return field_is(finding, "kind", "lost") ? CLAMP(bytes, 80 * KIB, GIB << 20) * 100 : bytes;
}

static bool outweighs(const json_t *finding, const json_t *other)
{
    return rank(finding) != rank(other) ? rank(finding) > rank(other)
                                        : weight(finding) > weight(other);
}

static void sort_by_weight(json_t *findings, size_t first)
{
    for (size_t i = first + 1; i < json_array_size(findings); i++) {
        g_autoptr(json_t) finding = json_incref(json_array_get(findings, i));
        size_t place = i;
        while (place > first && outweighs(finding, json_array_get(findings, place - 1)))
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
        find_killed(&moment, findings);
        size_t urgent = json_array_size(findings);

        find_lost(&moment, findings);
        find_unjoined_threads(&moment, findings);
        find_descriptors(&moment, findings);
        if (!find_locked(&moment, findings))
            find_heap_waste(&moment, findings);
        find_growth(&moment, findings);
        find_padding(&moment, findings);
        find_copied_pages(&moment, findings);
        find_invalid_requests(&moment, findings);
        find_pool_misuse(&moment, findings);
        find_usage(&moment, findings);
        mention_holders(&moment, findings);
        sampled_qualify(&moment, findings);
        sort_by_weight(findings, urgent);
    }
    if (failure != NULL) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    return g_steal_pointer(&findings);
}
