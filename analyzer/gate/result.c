#include "analyzer/gate/result.h"

#include "analyzer/query/stack.h"
#include "common/base/error.h"

json_t *result_new(void)
{
    return json_pack("{sn sn s[] s[] s[] s[] s{} s[] sn sn}", "verdict", "exit_status",
                     "cannot_tell", "checks", "improvements", "warnings", "totals", "suppressions",
                     "accept_command", "baseline_written");
}

void result_say(json_t *result, const char *list, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *sentence = g_strdup_vprintf(format, values);
    va_end(values);
    json_array_append_new(json_object_get(result, list), json_text(sentence));
}

json_t *result_add_check(json_t *result, const char *name, bool passed, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *message = g_strdup_vprintf(format, values);
    va_end(values);
    json_t *check =
        json_pack("{ss sb so sn sn s[] s[] si}", "name", name, "passed", passed, "message",
                  json_text(message), "value", "limit", "sites", "rows", "unlisted", 0);
    json_array_append_new(json_object_get(result, "checks"), check);
    return check;
}

void check_set_figure(json_t *check, int64_t value, int64_t limit)
{
    json_object_set_new(check, "value", json_integer(value));
    json_object_set_new(check, "limit", json_integer(limit));
}

bool check_has_room(json_t *check, const char *list)
{
    if (json_array_size(json_object_get(check, list)) < RESULT_MAX_LISTED)
        return true;
    json_object_set_new(check, "unlisted", json_integer(field_int(check, "unlisted") + 1));
    return false;
}

json_t *check_add_site(json_t *check, sqlite3 *db, int64_t stack_id, const char *predicate,
                       GError **error)
{
    if (!check_has_room(check, "sites"))
        return NULL;
    g_autoptr(json_t) stack = query_row(db, "SELECT function FROM stacks WHERE stack_id = ?1",
                                        BIND(bind_int("?1", stack_id)), error);
    const char *function = field_text(stack, "function");
    json_t *frames = stack_frames(db, stack_id, function, error);
    if (frames == NULL)
        return NULL;
    g_autofree char *message =
        g_strconcat(function != NULL ? function : "a call without a stack", " ", predicate, NULL);
    json_t *site =
        json_pack("{so so sI so}", "message", json_text(message), "function", json_text(function),
                  "stack_id", (json_int_t)stack_id, "stack", frames);
    json_array_append_new(json_object_get(check, "sites"), site);
    return site;
}

bool result_failed(const json_t *result, const char *prefix)
{
    size_t index;
    json_t *check;
    json_array_foreach (json_object_get(result, "checks"), index, check) {
        if (json_is_false(json_object_get(check, "passed")) &&
            g_str_has_prefix(field_text(check, "name"), prefix))
            return true;
    }
    return false;
}

int result_conclude(json_t *result)
{
    const char *verdict = "pass";
    int status = STATUS_OK;
    if (json_array_size(json_object_get(result, "cannot_tell")) > 0) {
        verdict = "cannot_tell";
        status = STATUS_INCOMPLETE;
    } else if (result_failed(result, "")) {
        verdict = "fail";
        status = STATUS_GATE_FAILED;
    }
    json_object_set_new(result, "verdict", json_string(verdict));
    json_object_set_new(result, "exit_status", json_integer(status));
    return status;
}
