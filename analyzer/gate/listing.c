#include "analyzer/gate/listing.h"

#include "analyzer/query/stack.h"

json_t *list_stack(const struct gate *gate, json_t *check, int64_t stack_id, int64_t value,
                   const char *predicate, GError **error)
{
    if (result_count(check, "sites") == RESULT_MAX_LISTED) {
        json_object_set_new(check, "unlisted", json_integer(field_int(check, "unlisted") + 1));
        return NULL;
    }
    struct stack stack = stack_reader_read_mixed(gate->stacks, stack_id, error);
    json_t *frames = json_array();
    for (size_t i = stack.site; i < stack.count; i++)
        json_array_append_new(frames, frame_to_json(&stack.frames[i]));
    const char *function = field_text(json_array_get(frames, 0), "function");
    g_autofree char *message =
        g_strconcat(function != NULL ? function : "a call without a stack", " ", predicate, NULL);
    json_t *site = json_pack("{so so sI so sI s[]}", "message", json_text(message), "function",
                             json_text(function), "stack_id", (json_int_t)stack_id, "stack", frames,
                             "value", (json_int_t)value, "processes");
    json_array_append_new(json_object_get(check, "sites"), site);
    return site;
}

/* The shares as JSON, which is how a query takes a list. */
static char *shares_text(const struct site *site)
{
    g_autoptr(json_t) shares = json_array();
    for (guint i = 0; i < site->shares->len; i++) {
        const struct share *share = &g_array_index(site->shares, struct share, i);
        json_array_append_new(shares,
                              json_pack("[III]", (json_int_t)share->process_id,
                                        (json_int_t)share->stack_id, (json_int_t)share->bytes));
    }
    return json_to_text(shares, 0);
}

json_t *list_site(const struct gate *gate, json_t *check, enum site_kind kind,
                  const struct site *site, int64_t value, const char *predicate, GError **error)
{
    json_t *listed = list_stack(gate, check, site->stack_id, value, predicate, error);
    if (listed == NULL)
        return NULL;
    g_autofree char *shares = shares_text(site);
    json_t *processes =
        query_rows(gate->db, SQL("gate/site_processes"), BIND(bind_text(":shares", shares)), error);
    FOR_EACH_ITEM (process, processes) {
        json_object_set_new(process, "intervals",
                            query_rows(gate->db, SQL("gate/intervals"),
                                       BIND(bind_int(":process", field_int(process, "process_id")),
                                            bind_text(":stacks", field_text(process, "stacks")),
                                            bind_text(":kind", site_kind_names[kind])),
                                       error));
        json_object_del(process, "stacks");
    }
    json_object_set_new(listed, "processes", processes);
    return listed;
}
