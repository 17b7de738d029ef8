#include "analyzer/report/workers.h"

#include "common/base/units.h"

/* These bound the work, and the length of a report. */
enum { MOST_JUDGED = 250, MOST_OTHER_GROUPS = 2 };

struct group {
    json_t *finding, *process_ids;
    const struct moment *moment; /* of that finding */
    int64_t bytes, pss_bytes;
    bool is_shown; /* the reported process has it */
};

static void free_group(void *pointer)
{
    struct group *group = pointer;
    json_decref(group->finding);
    json_decref(group->process_ids);
    g_free(group);
}

static const char *site_text(const json_t *finding, const char *key)
{
    const json_t *site = json_array_get(json_object_get(finding, "sites"), 0);
    return json_string_value(json_object_get(site, key));
}

/* Equal for findings that are the same; NULL for one that is not about a single process. */
static char *key_of(const struct moment *moment, const json_t *finding)
{
    static const char *const of_none[] = {"healthy", "unknown", "cgroup", "copied",
                                          "shared",  "file",    NULL};
    if (g_strv_contains(of_none, field_text(finding, "kind")))
        return NULL;
    g_autoptr(json_t) parts =
        json_pack("[OOOOs?s?]", json_object_get(moment->process, "executable"),
                  json_object_get(finding, "kind"), json_object_get(finding, "cause"),
                  json_object_get(finding, "problem"), site_text(finding, "function"),
                  site_text(finding, "script_name"));
    return json_to_text(parts, JSON_COMPACT);
}

struct groups {
    GPtrArray *all;
    GHashTable *by_key;
};

static void add(struct groups *groups, const struct moment *moment, json_t *finding, bool is_shown)
{
    g_autofree char *key = key_of(moment, finding);
    if (key == NULL)
        return;
    struct group *group = g_hash_table_lookup(groups->by_key, key);
    if (group == NULL) {
        group = g_new(struct group, 1);
        *group = (struct group){json_incref(finding), json_array(), moment, .is_shown = is_shown};
        g_hash_table_insert(groups->by_key, g_steal_pointer(&key), group);
        g_ptr_array_add(groups->all, group);
    }
    size_t count = json_array_size(group->process_ids);
    if (count > 0 && json_integer_value(json_array_get(group->process_ids, count - 1)) ==
                         moment->life->process_id)
        return;
    json_array_append_new(group->process_ids, json_integer(moment->life->process_id));
    group->bytes += MIN(field_int(finding, "bytes"), INT64_MAX - group->bytes);
    group->pss_bytes += field_int(moment->snapshot, "pss_bytes");
}

static void add_peer(struct groups *groups, struct diagnosis *diagnosis, const json_t *peer)
{
    int64_t id = field_known(peer, "mark_id")
                     ? field_int(peer, "mark_id")
                     : diagnosis_choose(diagnosis, field_int(peer, "process_id"));
    if (id == 0 || diagnosis_is_healthy(diagnosis, id))
        return;
    g_autoptr(json_t) findings = diagnosis_findings(diagnosis, id);
    FOR_EACH_ITEM (finding, findings)
        add(groups, diagnosis_moment(diagnosis, id), finding, false);
}

/* The bytes of a failure are those of a request or a limit, which do not add up. What workers have
 * from their parent counts in each, so the RAM that they really take is given beside the sum. */
static void append_total(GString *text, const struct group *group)
{
    static const char *const failures[] = {"limit", "address_space_fragmentation",
                                           "invalid_request", "pool_misuse", NULL};
    if (g_strv_contains(failures, field_text(group->finding, "kind"))) {
        g_string_append_c(text, '.');
        return;
    }
    g_string_append_printf(text, ", with %s in all.", human_size(group->bytes).text);
    if (group->pss_bytes > 0 && group->pss_bytes < group->bytes)
        g_string_append_printf(text,
                               " They share or have not touched some of it, and take %s of RAM.",
                               human_size(group->pss_bytes).text);
}

static void tell(const struct group *group, bool is_partial)
{
    size_t count = json_array_size(group->process_ids);
    if (count < 2)
        return;
    g_autoptr(GString) text = g_string_new(field_text(group->finding, "summary"));
    g_string_append_printf(text, " %s%s processes of this program have the same finding",
                           is_partial ? "At least " : "", human_count((int64_t)count).text);
    append_total(text, group);
    json_object_set_new(group->finding, "summary", json_text(text->str));
    json_object_set_new(group->finding, "workers",
                        json_pack("{sI sI sO}", "count", (json_int_t)count, "bytes",
                                  (json_int_t)group->bytes, "process_ids", group->process_ids));
}

static int most_bytes_first(const void *left, const void *right)
{
    int64_t a = (*(const struct group *const *)left)->bytes;
    int64_t b = (*(const struct group *const *)right)->bytes;
    return (a < b) - (a > b);
}

json_t *workers_compare(struct diagnosis *diagnosis, const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) peers = moment_rows(moment, SQL("report/peers"), MOST_JUDGED);
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(free_group);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct groups groups = {all, by_key};
    json_t *others = json_array();

    FOR_EACH_ITEM (each, findings) {
        json_object_set_new(each, "workers", json_null());
        if (json_array_size(peers) > 0)
            add(&groups, moment, each, true);
    }
    FOR_EACH_ITEM (each, peers)
        add_peer(&groups, diagnosis, each);
    g_ptr_array_sort(all, most_bytes_first);
    for (guint i = 0; i < all->len; i++) {
        const struct group *group = all->pdata[i];
        if (!group->is_shown &&
            (!field_int(group->finding, "problem") || json_array_size(others) == MOST_OTHER_GROUPS))
            continue;
        json_object_set_new(group->finding, "workers", json_null());
        tell(group, json_array_size(peers) == MOST_JUDGED);
        if (!group->is_shown)
            json_array_append_new(others,
                                  json_pack("{sI sI sO sO}", "process_id",
                                            (json_int_t)group->moment->life->process_id,
                                            "snapshot_id", (json_int_t)group->moment->snapshot_id,
                                            "pid", json_object_get(group->moment->process, "pid"),
                                            "finding", group->finding));
    }
    return others;
}
