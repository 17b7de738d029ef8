#include "analyzer/report/sites.h"

#include <string.h>

#include "analyzer/query/stack.h"
#include "common/base/text.h"

enum { WIDEST_NAME = 70 };

static const struct {
    const char *rows, *totals;
} rankings[] = {
    [BY_LIVE] = {"SELECT *, live_bytes AS bytes FROM site_usage WHERE snapshot_id = :snapshot",
                 "sum(live_blocks) AS live_blocks"},
    [BY_PINNED] = {"SELECT *, pinned_bytes AS bytes FROM pinned WHERE snapshot_id = :snapshot",
                   "sum(live_bytes) AS live_bytes, sum(live_blocks) AS live_blocks, "
                   "sum(sole_bytes) AS sole_bytes"},
    [BY_FREED] = {"SELECT s.stack_id, s.function, peak_bytes - coalesce(live_bytes, 0) AS bytes,"
                  " live_bytes, live_blocks FROM sites s LEFT JOIN site_usage u"
                  " ON u.snapshot_id = :snapshot AND u.stack_id = s.stack_id"
                  " WHERE process_id = :process",
                  "sum(live_bytes) AS live_bytes, sum(live_blocks) AS live_blocks"},
    [BY_MAPPED] =
        {"SELECT stack_id, function, resident_bytes AS bytes FROM regions LEFT JOIN stacks"
         " USING (stack_id) WHERE snapshot_id = :snapshot AND type IN ('anonymous', 'heap')"
         " AND segment_id NOT IN (SELECT segment_id FROM heaps WHERE snapshot_id = :snapshot)",
         NULL},
    [BY_LEAKED] = {"SELECT * FROM leaks WHERE process_id = :process", "sum(blocks) AS blocks"},
};

/* total() cannot overflow as sum() can, but gives a real. `largest` only served to pick a stack. */
static json_t *with_integers(json_t *sites)
{
    const char *key;
    size_t index;
    json_t *site, *value;

    json_array_foreach (sites, index, site) {
        json_object_del(site, "largest");
        json_object_foreach (site, key, value) {
            if (json_is_real(value))
                json_object_set_new(site, key, json_integer(field_int(site, key)));
        }
    }
    return sites;
}

/* SQLite takes the bare stack_id from the row that holds the one max() of the query. */
static json_t *group_by_function(const struct moment *moment, const char *rows_sql,
                                 const char *totals, int64_t most)
{
    g_autofree char *sql =
        g_strdup_printf("SELECT function, stack_id, count(DISTINCT stack_id) AS stacks,"
                        " total(bytes) AS bytes, max(bytes) AS largest%s%s FROM (%s)"
                        " GROUP BY function HAVING largest > 0 ORDER BY 4 DESC, 1 LIMIT :n",
                        totals != NULL ? ", " : "", totals != NULL ? totals : "", rows_sql);
    return with_integers(moment_rows(moment, sql, most));
}

json_t *sites_ranked(const struct moment *moment, enum ranking ranking, int64_t most)
{
    return group_by_function(moment, rankings[ranking].rows, rankings[ranking].totals, most);
}

json_t *sites_mapping(const struct moment *moment, int64_t most)
{
    return with_integers(moment_rows(
        moment,
        "SELECT function, stack_id, count(DISTINCT stack_id) AS stacks, total(size_bytes) AS bytes,"
        " max(size_bytes) AS largest, count(*) AS segments,"
        " sum(origin = 'allocator') AS allocator_segments, path IS '[heap]' AS is_brk,"
        " total(peak_committed_bytes) AS committed_bytes, total(recommitted_bytes) AS "
        "recommitted_bytes,"
        " total(reused_bytes) AS reused_bytes, total(purged_bytes) AS purged_bytes,"
        " total(refilled_bytes) AS refilled_bytes FROM segments WHERE process_id = :process"
        " AND stack_id IS NOT NULL AND type IN ('heap', 'anonymous', 'shared') GROUP BY function, "
        "is_brk"
        " ORDER BY min(2 * row_number() OVER (ORDER BY total(size_bytes) DESC, function),"
        "  row_number()"
        " OVER (ORDER BY total(peak_committed_bytes) DESC, total(size_bytes) DESC, function)),"
        "  bytes DESC LIMIT :n",
        most));
}

json_t *sites_from(const struct moment *moment, const char *rows_sql, int64_t most)
{
    return group_by_function(moment, rows_sql, NULL, most);
}

json_t *site_new(const json_t *row, int64_t stacks, int64_t bytes)
{
    return json_pack("{sO sO sI sI}", "function", json_object_get(row, "function"), "stack_id",
                     json_object_get(row, "stack_id"), "stacks", (json_int_t)stacks, "bytes",
                     (json_int_t)bytes);
}

static json_t *frames_of(const struct moment *moment, const json_t *site)
{
    return stack_frames(moment->db, field_int(site, "stack_id"), field_text(site, "function"),
                        moment->error);
}

json_t *sites_with_frames(const struct moment *moment, json_t *sites)
{
    size_t index;
    json_t *site;

    json_array_foreach (sites, index, site)
        json_object_set_new(site, "frames", frames_of(moment, site));
    return sites;
}

char *brief_function(const char *function)
{
    GString *brief = g_string_new(NULL);
    int depth = 0;

    if (function == NULL)
        return g_string_free(g_string_append(brief, "(no stack)"), FALSE);
    for (const char *next = function; *next != '\0'; next++) {
        bool follows_name =
            next > function && (g_ascii_isalnum(next[-1]) || strchr("_>", next[-1]));
        if ((*next == '<' || *next == '(') && (depth > 0 || follows_name))
            depth++;
        else if (depth > 0 && (*next == '>' || *next == ')'))
            depth--;
        else if (depth == 0)
            g_string_append_c(brief, *next);
    }
    /* Brackets that do not pair, or that name an operator, are part of the name. */
    if (depth != 0 || strstr(function, "operator") != NULL || strstr(function, "::") == NULL)
        g_string_assign(brief, function);
    if (g_str_has_suffix(brief->str, " const") && strchr(brief->str, '(') == NULL)
        g_string_truncate(brief, brief->len - strlen(" const"));
    return g_string_free(brief, FALSE);
}

const char *named_caller(const json_t *frames)
{
    const char *site = field_text(json_array_get(frames, 0), "function");

    for (size_t i = 1; i < json_array_size(frames) && g_strcmp0(site, "main") != 0; i++) {
        const json_t *frame = json_array_get(frames, i);
        const char *function = field_text(frame, "function");
        if (field_is(frame, "role", "program") && !is_address(function) &&
            g_strcmp0(function, site) != 0 && strcmp(function, "_start") != 0)
            return function;
    }
    return NULL;
}

static char *short_name(const char *function)
{
    g_autofree char *brief = brief_function(function);
    return text_shortened(brief, WIDEST_NAME);
}

char *site_name(const struct moment *moment, const json_t *site)
{
    const char *function = field_text(site, "function");

    if (function == NULL)
        return g_strdup("code whose stack is unknown");
    g_autofree char *name = short_name(function);
    g_autoptr(json_t) frames = is_address(function) ? frames_of(moment, site) : NULL;
    const char *caller = named_caller(frames);
    if (caller == NULL)
        return g_steal_pointer(&name);

    g_autofree char *caller_name = short_name(caller);
    return g_strdup_printf("%s (under %s)", name, caller_name);
}
