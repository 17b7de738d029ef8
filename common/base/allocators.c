#include "common/base/allocators.h"

#include <fnmatch.h>
#include <glib.h>
#include <string.h>

const struct allocator_descriptor *allocator_named(const char *name)
{
    FOR_EACH_ALLOCATOR (each) {
        if (g_strcmp0(each->name, name) == 0)
            return each;
    }
    return NULL;
}

const struct allocator_descriptor *allocator_of_library(const char *path)
{
    const char *slash = strrchr(path, '/');

    FOR_EACH_ALLOCATOR (each) {
        for (size_t i = 0; i < G_N_ELEMENTS(each->files) && each->files[i] != NULL; i++) {
            if (fnmatch(each->files[i], slash != NULL ? slash + 1 : path, 0) == 0)
                return each;
        }
    }
    return NULL;
}

const struct allocator_modifier *allocator_modifier(const struct allocator_descriptor *allocator,
                                                    const char *name)
{
    for (const struct allocator_modifier *each = allocator->modifiers; each->name != NULL; each++) {
        if (g_strcmp0(each->name, name) == 0)
            return each;
    }
    return NULL;
}

const struct allocator_release *allocator_release(const struct allocator_descriptor *allocator,
                                                  const char *path)
{
    g_autofree char *name = g_path_get_basename(path != NULL ? path : "");
    const struct allocator_release *release = allocator->releases;

    while (release->file != NULL && !g_regex_match_simple(release->file, name, G_REGEX_RAW, 0))
        release++;
    return release;
}

bool is_allocator_setting(const char *entry)
{
    FOR_EACH_ALLOCATOR (each) {
        if (g_ascii_strncasecmp(entry, each->variable_start, strlen(each->variable_start)) == 0 ||
            (each->list_variable != NULL && g_str_has_prefix(entry, each->list_variable)))
            return true;
    }
    return false;
}

const char *without_jemalloc_prefix(const char *entry)
{
    const char *found = strstr(entry, JEMALLOC_VARIABLE "=");
    return found != NULL && memchr(entry, '=', (size_t)(found - entry)) == NULL ? found : NULL;
}

bool settings_match(const char *settings, const char *pattern)
{
    return g_regex_match_simple(pattern, settings != NULL ? settings : "",
                                G_REGEX_CASELESS | G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

bool allocator_setting_is_applied(const struct allocator_setting *setting, const char *settings)
{
    return setting->applied != NULL && settings_match(settings, setting->applied);
}

/* The recorder lists a variable that has a prefix first, and even where it is not set. */
static char *list_variable(const struct allocator_descriptor *allocator, char **lines)
{
    for (; allocator->id == ALLOCATOR_JEMALLOC && *lines != NULL; lines++) {
        if (without_jemalloc_prefix(*lines) != NULL)
            return g_strndup(*lines, strcspn(*lines, "="));
    }
    return g_strdup(allocator->list_variable);
}

char *allocator_assignment(const struct allocator_descriptor *allocator, const char *settings,
                           const char *value)
{
    if (allocator->list_variable == NULL)
        return g_strdup(value);
    const char *separator = allocator->list_separator, *assignment = allocator->list_assignment;
    g_auto(GStrv) lines = g_strsplit(settings != NULL ? settings : "", "\n", -1);
    g_autofree char *variable = list_variable(allocator, lines);
    const char *before = g_environ_getenv(lines, variable);
    g_auto(GStrv) options = g_strsplit(before != NULL ? before : "", separator, -1);
    g_autofree char *changed = g_strconcat(separator, value, NULL);
    GString *result = g_string_append_c(g_string_new(variable), '=');

    for (char **option = options; *option != NULL; option++) {
        int length = (int)strcspn(*option, assignment);
        g_autofree char *name = g_strdup_printf("%s%.*s%s", separator, length, *option, assignment);
        if (length > 0 && strstr(changed, name) == NULL)
            g_string_append_printf(result, "%s%s", *option, separator);
    }
    return g_string_free(g_string_append(result, value), FALSE);
}
