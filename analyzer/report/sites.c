#include "analyzer/report/sites.h"

#include <string.h>

#include "analyzer/query/stack.h"
#include "analyzer/report/shared_caller.h"
#include "common/base/text.h"

enum { WIDEST_NAME = 70, MOST_STACKS_READ = 2000 };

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

static json_t *ranking(const struct moment *moment, const char *sql, int64_t most, bool by_stack)
{
    return with_integers(query_rows(moment->db, sql,
                                    BIND(bind_int(":snapshot", moment->snapshot_id),
                                         bind_int(":process", moment->process_id),
                                         bind_int(":n", most), bind_int(":by_stack", by_stack)),
                                    moment->error));
}

json_t *sites_ranked(const struct moment *moment, const char *sql, int64_t most)
{
    return ranking(moment, sql, most, false);
}

json_t *sites_blamed(const struct moment *moment, const char *sql)
{
    g_autoptr(json_t) stacks = ranking(moment, sql, MOST_STACKS_READ, true);
    json_t *sites = ranking(moment, sql, FINDING_SITES, false);
    json_t *caller = shared_caller(moment, stacks, json_array_get(sites, 0));

    if (caller != NULL)
        json_array_insert_new(sites, 0, caller);
    return sites;
}

/* Without the `waste` view, a site's peak is the best guess. */
json_t *sites_freed(const struct moment *moment)
{
    g_autoptr(json_t) sites = sites_blamed(moment, SQL("waste/freed"));
    return json_array_size(sites) > 0 ? g_steal_pointer(&sites)
                                      : sites_blamed(moment, SQL("sites/freed"));
}

json_t *sites_between(const struct moment *moment, const char *sql, int64_t first_id,
                      int64_t last_id)
{
    return with_integers(query_rows(moment->db, sql,
                                    BIND(bind_int(":first", first_id), bind_int(":last", last_id),
                                         bind_int(":n", FINDING_SITES), bind_int(":by_stack", 0)),
                                    moment->error));
}

int64_t site_block_bytes(const struct moment *moment, const json_t *site)
{
    g_autoptr(json_t) block =
        moment_row(moment, SQL("findings/block_size"), field_int(site, "stack_id"));
    return field_int(block, "bytes");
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

static char *short_name(const char *function)
{
    g_autofree char *brief = brief_function(function);
    return text_shortened(brief, WIDEST_NAME);
}

bool site_predates_attaching(const json_t *process, const json_t *site)
{
    return site != NULL && field_is(process, "coverage", "attached") &&
           !field_known(site, "function");
}

char *site_name(const struct moment *moment, const json_t *site)
{
    const char *function = field_text(site, "function");
    g_autoptr(json_t) script = moment_row(moment, SQL("sites/script"), field_int(site, "stack_id"));

    if (field_known(script, "script_name"))
        return text_shortened(field_text(script, "script_name"), WIDEST_NAME);
    if (function == NULL)
        return g_strdup(site_predates_attaching(moment->process, site)
                            ? "code that ran before attaching"
                            : "code whose stack is unknown");
    g_autofree char *name = short_name(function);
    if (json_object_get(site, "callees") != NULL)
        return g_strdup_printf("%s sites under %s", field_count(site, "callees").text, name);
    g_autoptr(json_t) frames = is_address(function) ? frames_of(moment, site) : NULL;
    const char *caller = named_caller(frames);
    if (caller == NULL)
        return g_steal_pointer(&name);

    g_autofree char *caller_name = short_name(caller);
    return g_strdup_printf("%s (under %s)", name, caller_name);
}
