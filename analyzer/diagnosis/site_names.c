#include "analyzer/diagnosis/site_names.h"

#include "analyzer/diagnosis/sites.h"
#include "analyzer/query/stack.h"
#include "common/base/text.h"

enum { WIDEST_NAME = 70 };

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

const char *site_caller_name(const struct moment *moment, const json_t *site)
{
    g_autoptr(json_t) frames = stack_frames(moment->life->reader, field_int(site, "stack_id"),
                                            field_text(site, "function"), moment->error);
    const char *caller = named_caller(frames);

    return caller != NULL ? short_name(caller) : NULL;
}

const char *site_name(const struct moment *moment, const json_t *site)
{
    const char *function = field_text(site, "function"),
               *through = json_string_value(json_object_get(site, "through"));
    const char *script = site_of(moment->life->sites, field_int(site, "stack_id"))->at.script_name;

    if (script != NULL)
        return text_kept(text_shortened(script, WIDEST_NAME));
    if (function == NULL)
        return site_predates_attaching(moment->process, site) ? "code that ran before attaching"
                                                              : "code whose stack is unknown";
    const char *name = short_name(function);
    if (json_object_get(site, "callees") != NULL)
        return KEPT("%s sites under %s", field_count(site, "callees").text, name);
    if (through != NULL && !is_address(through))
        return KEPT("%s (through %s)", name, short_name(through));
    const char *caller = is_address(function) ? site_caller_name(moment, site) : NULL;

    return caller != NULL ? KEPT("%s (under %s)", name, caller) : name;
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
