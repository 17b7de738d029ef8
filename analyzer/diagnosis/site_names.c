#include "analyzer/diagnosis/site_names.h"

#include <string.h>

#include "analyzer/query/stack.h"
#include "common/base/text.h"

enum { WIDEST_NAME = 70 };

static json_t *frames_of(const struct moment *moment, const json_t *site)
{
    return stack_frames(moment->db, field_int(site, "stack_id"), field_text(site, "function"),
                        moment->error);
}

json_t *sites_with_frames(const struct moment *moment, json_t *sites)
{
    size_t index;
    json_t *site;

    json_array_foreach (sites, index, site) {
        json_object_update_new(
            site, moment_row(moment, SQL("sites/script"), field_int(site, "stack_id")));
        json_object_set_new(site, "frames", frames_of(moment, site));
        if (field_known(site, "script_name"))
            json_object_set_new(
                site, "mixed_frames",
                stack_mixed_frames(moment->db, field_int(site, "stack_id"), moment->error));
    }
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

static const char *short_name(const char *function)
{
    g_autofree char *brief = brief_function(function);
    return text_kept(text_shortened(brief, WIDEST_NAME));
}

bool site_predates_attaching(const json_t *process, const json_t *site)
{
    return site != NULL && field_is(process, "coverage", "attached") &&
           !field_known(site, "function");
}

const char *site_name(const struct moment *moment, const json_t *site)
{
    const char *function = field_text(site, "function"),
               *through = json_string_value(json_object_get(site, "through"));
    g_autoptr(json_t) script = moment_row(moment, SQL("sites/script"), field_int(site, "stack_id"));

    if (field_known(script, "script_name"))
        return text_kept(text_shortened(field_text(script, "script_name"), WIDEST_NAME));
    if (function == NULL)
        return site_predates_attaching(moment->process, site) ? "code that ran before attaching"
                                                              : "code whose stack is unknown";
    const char *name = short_name(function);
    if (json_object_get(site, "callees") != NULL)
        return KEPT("%s sites under %s", field_count(site, "callees").text, name);
    if (through != NULL && !is_address(through))
        return KEPT("%s (through %s)", name, short_name(through));
    g_autoptr(json_t) frames = is_address(function) ? frames_of(moment, site) : NULL;
    const char *caller = named_caller(frames);

    return caller != NULL ? KEPT("%s (under %s)", name, short_name(caller)) : name;
}

static const char *sizes_of(const json_t *class)
{
    bool is_range = field_int(class, "max_bytes") > field_int(class, "min_bytes");

    return text_kept(g_strconcat(field_size(class, "min_bytes").text, is_range ? " to " : NULL,
                                 field_size(class, "max_bytes").text, NULL));
}

const char *block_class_name(const json_t *class)
{
    const char *type = field_text(class, "type");
    return type != NULL ? KEPT("%s, %s", type, sizes_of(class)) : sizes_of(class);
}

const char *block_class_phrase(const json_t *class)
{
    const char *type = field_text(class, "type");
    return type != NULL ? KEPT("%s (%s)", sizes_of(class), type) : sizes_of(class);
}
