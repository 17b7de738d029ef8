#include "analyzer/gate/result.h"

#include "common/base/error.h"

json_t *result_new(const char *subject)
{
    return json_pack("{so sn sn s[] s[] s[] s[] s{} s[] sn sn}", "subject", json_text(subject),
                     "verdict", "exit_status", "cannot_tell", "checks", "improvements", "warnings",
                     "totals", "suppressions", "accept_command", "baseline_written");
}

void result_remark(json_t *result, const char *list, const char *format, ...)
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

size_t result_count(const json_t *result, const char *list)
{
    return json_array_size(json_object_get(result, list));
}

size_t result_failures(const json_t *result, const char *prefix)
{
    size_t count = 0;
    FOR_EACH_ITEM (check, json_object_get(result, "checks"))
        count += !field_int(check, "passed") && g_str_has_prefix(field_text(check, "name"), prefix);
    return count;
}

void result_conclude(json_t *result)
{
    bool unsure = result_count(result, "cannot_tell") > 0, failed = result_failures(result, "") > 0;
    int status = unsure ? STATUS_INCOMPLETE : failed ? STATUS_GATE_FAILED : STATUS_OK;
    json_object_set_new(result, "verdict",
                        json_string(unsure   ? "cannot_tell"
                                    : failed ? "fail"
                                             : "pass"));
    json_object_set_new(result, "exit_status", json_integer(status));
}
