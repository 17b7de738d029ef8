#include "analyzer/gate/suppressions.h"

#include <string.h>

#include "analyzer/gate/stack_pattern.h"
#include "analyzer/gate/text_file.h"
#include "common/base/error.h"

static const char *const states[] = {"lost", "indirect", "reachable"};
enum { LOST = 1, INDIRECT = 2, REACHABLE = 4, ANY_STATE = 7 };

struct suppression {
    const char *path;
    int line;
    char *name;
    char *pattern;            /* LeakSanitizer's; or NULL */
    GPtrArray *frames;        /* Valgrind's lines; or NULL */
    unsigned excluded_states; /* a bit for each of `states` */
    bool used;
    int64_t bytes;
};

struct parser {
    const char *path;
    char **lines;
    int line; /* how many have been read */
    GArray *entries;
};

static void clear_entry(void *data)
{
    struct suppression *entry = data;
    g_free(entry->name);
    g_free(entry->pattern);
    g_clear_pointer(&entry->frames, g_ptr_array_unref);
}

/* The next line that is neither blank nor a comment, or NULL. */
static const char *next_line(struct parser *parser)
{
    while (parser->lines[parser->line] != NULL) {
        const char *line = g_strstrip(parser->lines[parser->line++]);
        if (*line != '\0' && *line != '#')
            return line;
    }
    return NULL;
}

static bool fail_at(const struct parser *parser, const char *line, const char *cause,
                    GError **error)
{
    return fail(error, "%s:%d: '%.80s' %s", parser->path, parser->line, line, cause);
}

/* The thread, address and undefined-behaviour sanitizers share LeakSanitizer's format. */
static bool is_other_sanitizers(const char *type)
{
    g_auto(GStrv) globs = g_strsplit(
        "race race_top thread mutex signal deadlock called_from_lib interceptor_* odr_violation "
        "undefined alignment bool *bounds builtin cfi* enum float-* function implicit-* integer* "
        "invalid-* *nonnull-attribute null nullability* object-size *-overflow return shift* "
        "unreachable unsigned-shift-base vla-bound vptr vptr_check",
        " ", 0);
    for (char **glob = globs; *glob != NULL; glob++) {
        if (g_pattern_match_simple(*glob, type))
            return true;
    }
    return false;
}

static bool parse_sanitizer_entry(struct parser *parser, const char *line, GError **error)
{
    g_autofree char *type = g_strndup(line, strcspn(line, ":"));
    const char *pattern = strchr(line, ':');
    if (pattern != NULL && is_other_sanitizers(type))
        return true;
    if (pattern == NULL || strcmp(type, "leak") != 0)
        return fail_at(parser, line,
                       "is no suppression; write leak:PATTERN, or a Valgrind entry "
                       "that starts with { on a line of its own",
                       error);
    pattern += 1 + strspn(pattern + 1, " \t");
    if (*pattern == '\0')
        return fail_at(parser, line, "has no pattern; name a function, file or library", error);
    struct suppression entry = {parser->path, parser->line,
                                .name = g_strconcat("leak:", pattern, NULL),
                                .pattern = g_strdup(pattern)};
    g_array_append_val(parser->entries, entry);
    return true;
}

/* "Memcheck:Leak", or with other tools: "Memcheck,Helgrind:Leak". */
static bool is_memcheck_leak(const char *line)
{
    g_auto(GStrv) words = g_strsplit_set(line, ",:", 0);
    return g_str_has_suffix(line, ":Leak") &&
           g_strv_contains((const char *const *)words, "Memcheck");
}

/* A block that only interior pointers reach is "possible" to Valgrind, and reachable here. */
static bool parse_leak_kinds(const struct parser *parser, const char *line,
                             struct suppression *entry, GError **error)
{
    static const struct {
        const char *word;
        unsigned states;
    } kinds[] = {{"definite", LOST},
                 {"indirect", INDIRECT},
                 {"possible", REACHABLE},
                 {"reachable", REACHABLE},
                 {"all", ANY_STATE},
                 {"none", 0},
                 {"", 0}};
    g_auto(GStrv) words = g_strsplit_set(strchr(line, ':') + 1, ", \t", 0);
    entry->excluded_states = ANY_STATE;
    for (char **word = words; *word != NULL; word++) {
        size_t i = 0;
        while (i < G_N_ELEMENTS(kinds) && strcmp(*word, kinds[i].word) != 0)
            i++;
        if (i == G_N_ELEMENTS(kinds))
            return fail_at(
                parser, *word,
                "is no kind of leak; write definite, indirect, possible, reachable, all or none",
                error);
        entry->excluded_states &= ~kinds[i].states;
    }
    return true;
}

static bool parse_valgrind_frames(struct parser *parser, bool is_leak, struct suppression *entry,
                                  GError **error)
{
    const char *line;
    while ((line = next_line(parser)) != NULL && strcmp(line, "{") != 0) {
        if (strcmp(line, "}") == 0)
            return !is_leak || entry->frames->len > 0 ||
                   fail_at(parser, entry->name, "has no frames; add a fun: or obj: line", error);
        bool names_kinds = g_str_has_prefix(line, "match-leak-kinds:");
        if (is_leak && names_kinds && !parse_leak_kinds(parser, line, entry, error))
            return false;
        if (!is_leak || names_kinds)
            continue;
        if (!valgrind_line_is_valid(line))
            return fail_at(parser, line, "is no frame; write fun:NAME, obj:PATH, src:FILE or ...",
                           error);
        g_ptr_array_add(entry->frames, g_strdup(line));
    }
    return fail(error, "%s:%d: this entry is never closed; add a line with }", parser->path,
                entry->line);
}

static bool parse_valgrind_entry(struct parser *parser, GError **error)
{
    struct suppression entry = {.path = parser->path, .line = parser->line};
    const char *name = next_line(parser);
    const char *kind = name != NULL && strcmp(name, "}") != 0 ? next_line(parser) : NULL;
    if (kind == NULL || strchr(kind, ':') == NULL || valgrind_line_is_valid(kind) ||
        g_str_has_prefix(kind, "match-leak-kinds:"))
        return fail(error,
                    "%s:%d: this entry needs a name on its first line and a kind, such as "
                    "Memcheck:Leak, on its second",
                    parser->path, entry.line);
    entry.name = g_strdup(name);
    entry.frames = g_ptr_array_new_with_free_func(g_free);
    bool is_leak = is_memcheck_leak(kind);
    bool good = parse_valgrind_frames(parser, is_leak, &entry, error);
    if (good && is_leak)
        g_array_append_val(parser->entries, entry);
    else
        clear_entry(&entry);
    return good;
}

static void parse_file(const char *path, GArray *entries, GError **error)
{
    g_autofree char *text = text_file_read(path, "suppression file", error);
    g_auto(GStrv) lines = g_strsplit(text != NULL ? text : "", "\n", 0);
    struct parser parser = {.path = path, .lines = lines, .entries = entries};
    for (const char *line; *error == NULL && (line = next_line(&parser)) != NULL;) {
        if (strcmp(line, "{") == 0)
            parse_valgrind_entry(&parser, error);
        else
            parse_sanitizer_entry(&parser, line, error);
    }
}

GArray *suppressions_read(const char *const *paths, GError **error)
{
    GArray *entries = g_array_new(false, false, sizeof(struct suppression));
    g_array_set_clear_func(entries, clear_entry);
    for (; *paths != NULL && *error == NULL; paths++)
        parse_file(*paths, entries, error);
    return entries;
}

bool suppressions_list_frames(const GArray *entries)
{
    for (guint i = 0; i < entries->len; i++) {
        if (g_array_index(entries, struct suppression, i).frames != NULL)
            return true;
    }
    return false;
}

static bool matches(const struct suppression *entry, const struct stack *stack,
                    const struct leak *leak)
{
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        if ((entry->excluded_states >> i & 1) && g_strcmp0(leak->state, states[i]) == 0)
            return false;
    }
    return entry->pattern != NULL ? sanitizer_pattern_matches(entry->pattern, stack, leak->call)
                                  : valgrind_lines_match(entry->frames, stack);
}

bool suppressions_apply(GArray *entries, const struct stack *stack, const struct leak *leak)
{
    for (guint i = 0; i < entries->len; i++) {
        struct suppression *entry = &g_array_index(entries, struct suppression, i);
        if (matches(entry, stack, leak)) {
            entry->used = true;
            entry->bytes += leak->bytes;
            return true;
        }
    }
    return false;
}

json_t *suppressions_describe(const GArray *entries)
{
    json_t *list = json_array();
    for (guint i = 0; i < entries->len; i++) {
        const struct suppression *entry = &g_array_index(entries, struct suppression, i);
        json_array_append_new(list,
                              json_pack("{so si so sb sI}", "file", json_text(entry->path), "line",
                                        entry->line, "name", json_text(entry->name), "used",
                                        entry->used, "bytes", (json_int_t)entry->bytes));
    }
    return list;
}
