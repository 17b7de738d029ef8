#include "analyzer/report/tuning.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/allocators.h"

bool tuning_matches(const struct moment *moment, const char *pattern)
{
    const char *settings = field_text(moment->process, "allocator_settings");
    return settings != NULL &&
           g_regex_match_simple(pattern, settings, G_REGEX_CASELESS | G_REGEX_MULTILINE, 0);
}

/* `variable` is a list; `changes` take the place of its options of the same names. */
static char *with_options(const struct moment *moment, const char *variable, const char *changes,
                          const char *separator, const char *assign)
{
    const char *settings = field_text(moment->process, "allocator_settings");
    g_auto(GStrv) environment = g_strsplit(settings != NULL ? settings : "", "\n", -1);
    const char *value = g_environ_getenv(environment, variable);
    g_auto(GStrv) options = g_strsplit(value != NULL ? value : "", separator, -1);
    g_autofree char *changed = g_strconcat(separator, changes, NULL);
    GString *setting = g_string_new(variable);

    g_string_append_c(setting, '=');
    for (char **option = options; *option != NULL; option++) {
        int length = (int)strcspn(*option, assign);
        g_autofree char *name = g_strdup_printf("%s%.*s%s", separator, length, *option, assign);
        if (length > 0 && strstr(changed, name) == NULL)
            g_string_append_printf(setting, "%s%s", *option, separator);
    }
    return g_string_free(g_string_append(setting, changes), FALSE);
}

/* The recorder lists a variable that has a prefix even where it is not set. */
char *tuning_for_jemalloc(const struct moment *moment, const char *options)
{
    const char *settings = field_text(moment->process, "allocator_settings");
    g_auto(GStrv) lines = g_strsplit(settings != NULL ? settings : "", "\n", -1);
    char **line = lines;
    while (*line != NULL && without_jemalloc_prefix(*line) == NULL)
        line++;
    g_autofree char *variable =
        *line != NULL ? g_strndup(*line, strcspn(*line, "=")) : g_strdup(JEMALLOC_VARIABLE);
    return with_options(moment, variable, options, ",", ":");
}

char *tuning_for_tunables(const struct moment *moment, const char *options)
{
    return with_options(moment, "GLIBC_TUNABLES", options, ":", "=");
}

char *tuning_for_glibc(const struct moment *moment, const char *tunable, const char *variable,
                       int64_t value)
{
    g_autofree char *pattern = g_strdup_printf("glibc\\.malloc\\.%s=", tunable);
    g_autofree char *option = g_strdup_printf("glibc.malloc.%s=%" PRId64, tunable, value);

    if (!tuning_matches(moment, pattern))
        return g_strdup_printf("%s=%" PRId64, variable, value);
    return tuning_for_tunables(moment, option);
}
