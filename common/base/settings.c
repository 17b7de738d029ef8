#include "common/base/settings.h"

#include <stddef.h>
#include <string.h>

#include "common/base/error.h"
#include "common/base/units.h"
#include "schema/sampling.h"

static bool parse_flag(const char *text, int64_t *value, GError **error)
{
    *value = strcmp(text, "1") == 0;
    return *value || strcmp(text, "0") == 0 || fail_usage(error, "'%s' is not 0 or 1", text);
}

static bool parse_opposite(const char *text, int64_t *value, GError **error)
{
    bool parsed = parse_flag(text, value, error);
    *value = !*value;
    return parsed;
}

static bool parse_rate(const char *text, int64_t *value, GError **error)
{
    return (parse_count(text, value, NULL) && *value >= 1 && *value <= SAMPLING_MAX_RATE) ||
           fail_usage(error,
                      "cannot sample one page in '%s'; give a number from 1 to %d, such as 64",
                      text, SAMPLING_MAX_RATE);
}

#define FIELD(name) offsetof(struct settings, name)

static const struct setting {
    const char *option;
    const char *variable; /* or NULL */
    size_t offset;
    bool (*parse)(const char *text, int64_t *value, GError **error);
} table[] = {
    {"keep", "FRAGTRACE_KEEP", FIELD(keep), parse_count},
    {"max-size", NULL, FIELD(max_bytes), parse_size},
    {"window", "FRAGTRACE_WINDOW", FIELD(window_bytes), parse_size},
    {"duration", NULL, FIELD(duration_ns), parse_time},
    {"no-wait", NULL, FIELD(no_wait), parse_flag},
    {"objects", "FRAGTRACE_OBJECTS", FIELD(objects), parse_flag},
    {"no-scripts", NULL, FIELD(no_scripts), parse_flag},
    {"scripts", "FRAGTRACE_SCRIPTS", FIELD(no_scripts), parse_opposite},
    {"holders", "FRAGTRACE_HOLDERS", FIELD(holders), parse_flag},
    {"sample", "FRAGTRACE_SAMPLE", FIELD(sample), parse_rate},
    {"salt", "FRAGTRACE_SALT", FIELD(salt), parse_count},
};

static const struct setting *find(const char *option)
{
    for (size_t i = 0; i < G_N_ELEMENTS(table); i++) {
        if (strcmp(table[i].option, option) == 0)
            return &table[i];
    }
    return NULL;
}

bool settings_has(const char *option)
{
    return find(option) != NULL;
}

static int64_t *field(struct settings *settings, const struct setting *setting)
{
    return (int64_t *)((char *)settings + setting->offset);
}

static bool read_variable(struct settings *settings, const struct setting *setting, GError **error)
{
    const char *text = setting->variable != NULL ? g_getenv(setting->variable) : NULL;

    if (text == NULL || *text == '\0' || setting->parse(text, field(settings, setting), error))
        return true;
    g_prefix_error(error, "%s: ", setting->variable);
    return false;
}

char **settings_read(struct settings *settings, char **words, GError **error)
{
    *settings = (struct settings){.keep = DEFAULT_KEEP};
    for (size_t i = 0; i < G_N_ELEMENTS(table); i++) {
        if (!read_variable(settings, &table[i], error))
            return NULL;
    }
    for (; *words != NULL && strcmp(*words, "--") != 0; words++) {
        g_auto(GStrv) parts = g_strsplit(*words, "=", 2);
        const struct setting *setting = g_strv_length(parts) == 2 ? find(parts[0]) : NULL;
        if (setting == NULL) {
            fail(error, "'%s' is no setting; install fragtrace again, as its parts differ", *words);
            return NULL;
        }
        if (!setting->parse(parts[1], field(settings, setting), error))
            return NULL;
    }
    if (settings->sample > 1 && settings->holders) {
        fail_usage(error, "the pointer scan of --holders needs every block; leave out --sample and "
                          "FRAGTRACE_SAMPLE");
        return NULL;
    }
    return words;
}
