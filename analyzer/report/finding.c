#include "analyzer/report/finding.h"

json_t *finding_add(json_t *findings, const char *kind, const char *title, int64_t bytes)
{
    json_t *finding = json_pack("{ss sn sb ss sn sn s[] sn sI s[]}", "kind", kind, "cause",
                                "problem", true, "title", title, "summary", "remedy", "remedies",
                                "isolate", "bytes", (json_int_t)bytes, "sites");
    json_array_append_new(findings, finding);
    return finding;
}

void finding_set_harmless(json_t *finding)
{
    json_object_set_new(finding, "problem", json_false());
}

void finding_set_cause(json_t *finding, const char *cause)
{
    json_object_set_new(finding, "cause", json_text(cause));
}

G_GNUC_PRINTF(3, 0)
static void add_sentence(json_t *finding, const char *key, const char *format, va_list arguments)
{
    g_autoptr(GString) text = g_string_new(field_text(finding, key));

    if (text->len > 0)
        g_string_append_c(text, ' ');
    g_string_append_vprintf(text, format, arguments);
    json_object_set_new(finding, key, json_text(text->str));
}

void finding_say(json_t *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_sentence(finding, "summary", format, arguments);
    va_end(arguments);
}

static json_t *environment_of(const char *settings)
{
    if (settings == NULL)
        return json_null();
    g_auto(GStrv) words = g_regex_split_simple(" (?=[A-Z_]+=)", settings, 0, 0);
    json_t *environment = json_object();

    for (char **word = words; *word != NULL; word++) {
        g_auto(GStrv) parts = g_strsplit(*word, "=", 2);
        if (g_strv_length(parts) == 2)
            json_object_set_new(environment, parts[0], json_text(parts[1]));
    }
    return environment;
}

static void start_remedy(json_t *finding, const struct remedy *remedy)
{
    json_array_append_new(
        json_object_get(finding, "remedies"),
        json_pack("{sn so so so}", "text", "environment", environment_of(remedy->environment),
                  "call", json_text(remedy->call), "saves_bytes",
                  remedy->saves_bytes > 0 ? json_integer(remedy->saves_bytes) : json_null()));
}

/* `remedy` is the text of all the remedies. */
G_GNUC_PRINTF(2, 0)
static void add_advice(json_t *finding, const char *format, va_list arguments)
{
    const json_t *remedies = json_object_get(finding, "remedies");
    va_list copy;

    va_copy(copy, arguments);
    add_sentence(json_array_get(remedies, json_array_size(remedies) - 1), "text", format, copy);
    va_end(copy);
    add_sentence(finding, "remedy", format, arguments);
}

void finding_remedy(json_t *finding, const struct remedy *remedy, const char *format, ...)
{
    va_list arguments;

    start_remedy(finding, remedy != NULL ? remedy : REMEDY(0));
    va_start(arguments, format);
    add_advice(finding, format, arguments);
    va_end(arguments);
}

void finding_advise(json_t *finding, const char *format, ...)
{
    va_list arguments;

    if (!field_known(finding, "remedy"))
        start_remedy(finding, REMEDY(0));
    va_start(arguments, format);
    add_advice(finding, format, arguments);
    va_end(arguments);
}

const json_t *finding_blame(json_t *finding, json_t *sites)
{
    const json_t *first = json_array_get(sites, 0);
    size_t index;
    json_t *site;

    json_array_foreach (sites, index, site) {
        if (json_object_get(site, "resident_bytes") == NULL)
            json_object_set(site, "resident_bytes", json_object_get(site, "bytes"));
    }
    if (sites != NULL)
        json_object_set_new(finding, "sites", sites);
    return first;
}

/* Allocators keep a few MiB in caches by design. In a large process a smaller share is still a lot
 * of memory. */
bool is_substantial(const struct moment *moment, int64_t bytes)
{
    return (bytes >= 8 * MIB && bytes >= moment->resident_bytes / 5) ||
           (bytes >= 256 * MIB && bytes >= moment->resident_bytes / 10);
}

void mention_huge_pages(const struct moment *moment, json_t *finding)
{
    if (field_int(moment->snapshot, "huge_page_bytes") < field_int(finding, "bytes") / 2)
        return;
    finding_say(finding,
                "%s is in transparent huge pages, which are resident whole if one byte is touched.",
                field_size(moment->snapshot, "huge_page_bytes").text);
    finding_remedy(finding, REMEDY(.call = "prctl"),
                   "If it is used sparsely, huge pages inflate it. %s", HUGE_PAGE_REMEDY);
}

bool findings_with(const json_t *findings, const char *cause)
{
    size_t index;
    json_t *finding;

    json_array_foreach (findings, index, finding) {
        if ((cause == NULL || field_is(finding, "cause", cause)) && field_int(finding, "problem"))
            return true;
    }
    return false;
}

bool finding_is_aside(const json_t *finding)
{
    return g_str_has_suffix(field_text(finding, "kind"), "growth") &&
           !field_int(finding, "problem");
}
