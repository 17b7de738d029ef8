#include "analyzer/diagnosis/words/telling.h"

void add_sentence(json_t *object, const char *key, const char *format, ...)
{
    g_autoptr(GString) text = g_string_new(field_text(object, key));
    va_list arguments;

    if (text->len > 0)
        g_string_append_c(text, ' ');
    va_start(arguments, format);
    g_string_append_vprintf(text, format, arguments);
    va_end(arguments);
    json_object_set_new(object, key, json_text(text->str));
}

void say_share(const struct telling *t, const char *what)
{
    say(t, "%s of the %s resident is %s.", SIZE(t->bytes), SIZE(t->e->snapshot.resident_bytes),
        what);
}

static json_t *environment_of(const char *settings)
{
    if (settings == NULL)
        return json_null();
    g_auto(GStrv) words = g_regex_split_simple(" (?=[A-Z_]+=)", settings, 0, 0);
    json_t *environment = json_object();

    for (char **word = words; *word != NULL; word++) {
        g_auto(GStrv) sides = g_strsplit(*word, "=", 2);
        if (g_strv_length(sides) == 2)
            json_object_set_new(environment, sides[0], json_text(sides[1]));
    }
    return environment;
}

json_t *new_remedy(const struct telling *t, const struct remedy *how)
{
    struct remedy start = how != NULL ? *how : (struct remedy){0};
    json_t *added =
        json_pack("{sn so so so}", "text", "environment", environment_of(start.environment), "call",
                  json_text(start.call), "saves_bytes",
                  start.saves_bytes > 0 ? json_integer(start.saves_bytes) : json_null());

    json_array_append_new(json_object_get(t->json, "remedies"), added);
    return added;
}

json_t *last_remedy(const struct telling *t)
{
    const json_t *remedies = json_object_get(t->json, "remedies");
    size_t count = json_array_size(remedies);

    return count > 0 ? json_array_get(remedies, count - 1) : new_remedy(t, NULL);
}

const char *assignment(const struct telling *t, const struct allocator_descriptor *allocator,
                       const char *option)
{
    return text_kept(allocator_assignment(
        allocator, field_text(t->moment->process, "allocator_settings"), option));
}

void remedy_by_setting(const struct telling *t, const struct allocator_descriptor *allocator,
                       const struct allocator_setting *setting, const char *purpose)
{
    if (setting->value == NULL || is_tuned(t, setting->applied))
        return;
    const char *words = assignment(t, allocator, setting->value);
    remedy(t, REMEDY(.environment = words), "Set %s %s. %s", words, purpose, setting->cost);
}

bool is_tuned(const struct telling *t, const char *pattern)
{
    return settings_match(field_text(t->moment->process, "allocator_settings"), pattern);
}

const json_t *blame(const struct telling *t, json_t *sites)
{
    FOR_EACH_ITEM (site, sites) {
        if (json_object_get(site, "resident_bytes") == NULL)
            json_object_set(site, "resident_bytes",
                            causes[t->finding->cause].is_of_addresses
                                ? json_null()
                                : json_object_get(site, "bytes"));
    }
    json_object_set_new(t->json, "sites", sites != NULL ? sites : json_array());
    return json_array_get(sites, 0);
}

const json_t *blame_by(const struct telling *t, const char *sql)
{
    return blame_top(t, SITES(sql, .with_shared_caller = true));
}

const json_t *blame_top(const struct telling *t, struct site_query how)
{
    return blame(t, sites_ranked(t->moment, how, FINDING_SITES));
}

const json_t *blame_row(const struct telling *t, const json_t *row, int64_t bytes)
{
    return blame(t, json_pack("[{sO sO si sI}]", "function", json_object_get(row, "function"),
                              "stack_id", json_object_get(row, "stack_id"), "stacks", 1, "bytes",
                              (json_int_t)bytes));
}
