#include "analyzer/whatif/scenario.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/whatif/script.h"
#include "common/base/allocators.h"
#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"

const char *const default_scenarios[] = {
    "glibc",    "glibc+trim",       "glibc+arena_max=1", "glibc+trim_threshold=128K",
    "jemalloc", "jemalloc+decay=0", "tcmalloc",          "mimalloc",
    NULL,
};

static struct scenario *scenario_new(const char *name)
{
    struct scenario *scenario = g_new0(struct scenario, 1);
    scenario->name = g_string_new(name);
    scenario->settings = g_new0(char *, 1);
    return scenario;
}

static struct scenario *of_allocator(const char *name)
{
    const struct allocator_descriptor *allocator = allocator_named(name);
    if (allocator == NULL)
        return NULL;
    struct scenario *scenario = scenario_new(name);
    scenario->allocator = allocator->name;
    scenario->library = g_strdup(allocator->libraries[0]);
    scenario->fallback = allocator->libraries[1];
    scenario->package = allocator->package;
    return scenario;
}

void scenario_free(void *data)
{
    struct scenario *scenario = data;
    g_string_free(scenario->name, true);
    g_free(scenario->library);
    g_strfreev(scenario->settings);
    g_free(scenario->isolated);
    g_free(scenario);
}

struct scenario *scenario_copy(const struct scenario *scenario)
{
    struct scenario *copy = g_memdup2(scenario, sizeof *scenario);
    copy->name = g_string_new(scenario->name->str);
    copy->library = g_strdup(scenario->library);
    copy->settings = g_strdupv(scenario->settings);
    copy->isolated = g_strdup(scenario->isolated);
    copy->requested = copy->original = false;
    return copy;
}

static bool refuse_modifier(const struct scenario *scenario, const char *word, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    for (const struct allocator_modifier *each = allocator_named(scenario->allocator)->modifiers;
         each->name != NULL; each++)
        g_string_append_printf(known, "+%s%s, ", each->name,
                               each->takes != TAKES_NOTHING ? "=N" : "");
    return fail_usage(error, "%s has no setting '%s'; use %s%s--env NAME=VALUE",
                      scenario->allocator, word, known->str, known->len > 0 ? "or " : "");
}

static bool apply_modifier(struct scenario *scenario, const char *word, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(word, "=", 2);
    const struct allocator_modifier *found =
        allocator_modifier(allocator_named(scenario->allocator), parts[0]);
    if (found == NULL || (found->takes == TAKES_NOTHING) != (parts[1] == NULL))
        return refuse_modifier(scenario, word, error);
    g_string_append_printf(scenario->name, "+%s", word);
    if (found->variable == NULL) {
        scenario->flags |= REPLAY_TRIM;
        return true;
    }
    int64_t number = 0;
    if (parts[1] != NULL &&
        !(found->takes == TAKES_SIZE ? parse_size : parse_count)(parts[1], &number, error))
        return false;
    /* jemalloc has one variable for all of its settings. */
    const char *earlier = g_environ_getenv(scenario->settings, found->variable);
    g_autoptr(GString) value = g_string_new(NULL);
    if (earlier != NULL && *found->text != '\0')
        g_string_printf(value, "%s,", earlier);
    g_string_append(value, found->text);
    if (parts[1] != NULL)
        g_string_append_printf(value, "%" PRId64, number);
    scenario->settings = g_environ_setenv(scenario->settings, found->variable, value->str, true);
    return true;
}

struct scenario *scenario_parse(const char *name, GError **error)
{
    g_auto(GStrv) words = g_strsplit(name, "+", 0);
    struct scenario *scenario = of_allocator(words[0]);
    if (scenario == NULL) {
        fail_usage(error,
                   "the scenario '%s' must start with glibc, jemalloc, tcmalloc or mimalloc; "
                   "name any other allocator with --library",
                   name);
        return NULL;
    }
    for (char **word = words + 1; *word != NULL; word++) {
        if (!apply_modifier(scenario, *word, error)) {
            scenario_free(scenario);
            return NULL;
        }
    }
    return scenario;
}

bool scenario_fall_back(struct scenario *scenario)
{
    if (scenario->fallback == NULL)
        return false;
    g_free(scenario->library);
    scenario->library = g_strdup(g_steal_pointer(&scenario->fallback));
    return true;
}

bool scenario_has_version(const struct scenario *scenario, const char *path)
{
    const char *ours = scenario->library != NULL ? strstr(scenario->library, ".so.") : NULL;
    const char *theirs = path != NULL ? g_strrstr(path, ".so.") : NULL;
    return ours == NULL || theirs == NULL || g_str_has_prefix(theirs, ours);
}

void scenario_prefer_version(struct scenario *scenario, const char *allocator, const char *path)
{
    if (g_strcmp0(scenario->allocator, allocator) != 0 || scenario->fallback == NULL ||
        scenario_has_version(scenario, path))
        return;
    const char *first = g_intern_string(scenario->library);
    scenario_fall_back(scenario);
    scenario->fallback = first;
}

/* The last assignment wins, as it does in the allocators. */
uint64_t scenario_arena_limit(const struct scenario *scenario)
{
    static const char *const keys[] = {"MALLOC_ARENA_MAX=", "glibc.malloc.arena_max=", "narenas:"};
    g_autofree char *settings = g_strjoinv(" ", scenario->settings);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const char *found = g_strrstr(settings, keys[i]);
        if (found != NULL)
            return g_ascii_strtoull(found + strlen(keys[i]), NULL, 10);
    }
    return 0;
}

struct scenario *scenario_recorded(const char *allocator, const char *settings)
{
    struct scenario *scenario = of_allocator(allocator);
    if (scenario == NULL)
        return NULL;
    g_auto(GStrv) lines = g_strsplit(settings != NULL ? settings : "", "\n", 0);
    for (char **line = lines; *line != NULL; line++) {
        /* The replay's jemalloc has no prefix. */
        const char *plain = without_jemalloc_prefix(*line);
        if (plain != NULL && plain != *line && strcmp(plain, JEMALLOC_VARIABLE "=") != 0)
            scenario_add_setting(scenario, plain, NULL);
        else if (is_allocator_setting(*line))
            scenario_add_setting(scenario, *line, NULL);
    }
    scenario->original = true;
    return scenario;
}

struct scenario *scenario_of_library(const char *library, GError **error)
{
    bool is_file = access(library, R_OK) == 0;
    if (!is_file && (*library == '\0' || strpbrk(library, "/ :") != NULL)) {
        fail_errno(error, "cannot read the library '%s'", library);
        return NULL;
    }
    g_autofree char *name = g_path_get_basename(library);
    struct scenario *scenario = scenario_new(name);
    scenario->library = is_file ? g_canonicalize_filename(library, NULL) : g_strdup(library);
    return scenario;
}

bool scenario_add_setting(struct scenario *scenario, const char *assignment, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(assignment, "=", 2);
    if (parts[0] == NULL || *parts[0] == '\0' || parts[1] == NULL)
        return fail_usage(error, "--env takes NAME=VALUE, not '%s'", assignment);
    if (strcmp(parts[0], "LD_PRELOAD") == 0)
        return fail_usage(error, "name the library with --library, not with --env LD_PRELOAD");
    scenario->settings = g_environ_setenv(scenario->settings, parts[0], parts[1], true);
    g_string_append_printf(scenario->name, "+%s", assignment);
    return true;
}

void scenario_isolate(struct scenario *scenario, const char *function)
{
    scenario->flags |= REPLAY_ISOLATE;
    scenario->isolated = g_strdup(function);
    g_string_append_printf(scenario->name, "+isolate=%s", function);
}

static void append_assignment(GString *out, const char *name, size_t length, const char *value)
{
    g_autofree char *word = text_for_shell(value);
    g_string_append_printf(out, "%s%.*s=%s", out->len > 0 ? " " : "", (int)length, name, word);
}

char *scenario_how(const struct scenario *scenario)
{
    GString *how = g_string_new(NULL);
    if (scenario->library != NULL)
        append_assignment(how, "LD_PRELOAD", strlen("LD_PRELOAD"), scenario->library);
    for (char **setting = scenario->settings; *setting != NULL; setting++) {
        size_t length = strcspn(*setting, "=");
        append_assignment(how, *setting, length, *setting + length + 1);
    }
    if (scenario->flags & REPLAY_TRIM)
        g_string_append_printf(how, "%scall malloc_trim(0)", how->len > 0 ? "; " : "");
    if (scenario->isolated != NULL)
        g_string_append_printf(how, "%sgive %s a pool of its own", how->len > 0 ? "; " : "",
                               scenario->isolated);
    if (how->len == 0)
        g_string_append(how, "the C library's defaults");
    return g_string_free(how, false);
}
