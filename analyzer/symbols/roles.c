#include "analyzer/symbols/roles.h"

#include <glib.h>
#include <string.h>

#include "analyzer/symbols/known_names.h"
#include "analyzer/symbols/names.h"

/* How many nameless frames may lie between a wrapper and the allocator. */
enum { MAX_WRAPPER_HELPERS = 3 };

struct rule {
    GPatternSpec *pattern;
    enum frame_role role;
    char initial; /* that a match must start with, or 0: it spares most calls of the matcher */
};

/* Gives a text the role of the first pattern that it matches. */
struct classifier {
    GArray *rules;
    GHashTable *answers; /* a text's address -> role */
};

enum subject {
    MODULE,
    FUNCTION,
    SOURCE,
    GENERATED_FUNCTION,
    GENERATED_SOURCE,
    ENGINE_MODULE,
    ENGINE_METHOD,
    SUBJECTS
};

struct roles {
    struct classifier by[SUBJECTS];
};

static void add_pattern(struct classifier *classifier, const char *pattern, enum frame_role role)
{
    struct rule rule = {g_pattern_spec_new(pattern), role, strchr("*?", *pattern) ? 0 : *pattern};
    g_array_append_val(classifier->rules, rule);
}

static void add_list(struct classifier *classifier, const char *list, enum frame_role role)
{
    g_auto(GStrv) words = g_strsplit(list, " ", 0);
    for (char **word = words; *word != NULL; word++)
        add_pattern(classifier, g_strdelimit(*word, "~", ' '), role);
}

struct roles *roles_new(char *const *wrappers)
{
    struct roles *roles = g_new0(struct roles, 1);
    struct classifier *by = roles->by;
    for (int i = 0; i < SUBJECTS; i++) {
        by[i].rules = g_array_new(false, false, sizeof(struct rule));
        by[i].answers = g_hash_table_new(NULL, NULL);
    }
    for (; *wrappers != NULL; wrappers++) {
        if (**wrappers == '\0')
            continue;
        g_autofree char *pattern = g_utf8_make_valid(*wrappers, -1);
        g_autofree char *instances = g_strconcat(pattern, "<*>", NULL);
        add_pattern(&by[FUNCTION], pattern, FRAME_USER_WRAPPER);
        add_pattern(&by[FUNCTION], instances, FRAME_USER_WRAPPER);
        add_pattern(&by[GENERATED_FUNCTION], pattern, FRAME_USER_WRAPPER);
    }
    add_list(&by[MODULE], allocator_modules, FRAME_ALLOCATOR);
    add_list(&by[MODULE], libc_modules, FRAME_LIBC);
    add_list(&by[MODULE], loader_modules, FRAME_LOADER);
    add_list(&by[MODULE], standard_modules, FRAME_STANDARD_LIBRARY);
    add_list(&by[FUNCTION], allocator_functions, FRAME_ALLOCATOR);
    add_list(&by[FUNCTION], libc_functions, FRAME_LIBC);
    add_list(&by[FUNCTION], standard_functions, FRAME_STANDARD_LIBRARY);
    for (const char *const *list = wrapper_functions; *list != NULL; list++)
        add_list(&by[FUNCTION], *list, FRAME_KNOWN_WRAPPER);
    add_list(&by[SOURCE], libc_sources, FRAME_LIBC);
    add_list(&by[SOURCE], standard_sources, FRAME_STANDARD_LIBRARY);
    add_list(&by[GENERATED_FUNCTION], runtime_functions, FRAME_STANDARD_LIBRARY);
    add_list(&by[GENERATED_SOURCE], runtime_sources, FRAME_STANDARD_LIBRARY);
    add_list(&by[ENGINE_MODULE], engine_modules, FRAME_STANDARD_LIBRARY);
    add_list(&by[ENGINE_METHOD], engine_methods, FRAME_STANDARD_LIBRARY);
    return roles;
}

void roles_free(struct roles *roles)
{
    for (struct classifier *each = roles->by; each < roles->by + SUBJECTS; each++) {
        for (guint i = 0; i < each->rules->len; i++)
            g_pattern_spec_free(g_array_index(each->rules, struct rule, i).pattern);
        g_array_unref(each->rules);
        g_hash_table_unref(each->answers);
    }
    g_free(roles);
}

static enum frame_role classify(const struct classifier *classifier, const char *text)
{
    /* GLib's patterns step through UTF-8 without checking it. */
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    size_t length = strlen(valid);
    g_autofree char *reversed = g_utf8_strreverse(valid, (gssize)length);
    for (guint i = 0; i < classifier->rules->len; i++) {
        const struct rule *rule = &g_array_index(classifier->rules, struct rule, i);
        if ((rule->initial == 0 || rule->initial == *valid) &&
            g_pattern_spec_match(rule->pattern, length, valid, reversed))
            return rule->role;
    }
    return FRAME_PROGRAM;
}

static enum frame_role classify_once(struct classifier *classifier, const char *text)
{
    void *answer = NULL;
    if (text != NULL && !g_hash_table_lookup_extended(classifier->answers, text, NULL, &answer)) {
        answer = GINT_TO_POINTER(classify(classifier, text));
        g_hash_table_insert(classifier->answers, (void *)text, answer);
    }
    return GPOINTER_TO_INT(answer);
}

enum frame_role roles_of_module(const struct roles *roles, const char *file_name)
{
    return classify(&roles->by[MODULE], file_name);
}

/* The first path in a name tells the crate: "<app::Id as core::clone::Clone>::clone" is the
 * program's, and "<T as alloc::string::ToString>::to_string" is not. */
static bool in_rust_library(const char *function)
{
    static const char *const crates[] = {"std::", "core::", "alloc::", "hashbrown::"};
    const char *crate = strstr(function, "::");
    if (crate == NULL)
        return false;
    while (crate > function && (g_ascii_isalnum(crate[-1]) || crate[-1] == '_'))
        crate--;
    for (size_t i = 0; i < G_N_ELEMENTS(crates); i++) {
        if (g_str_has_prefix(crate, crates[i]))
            return true;
    }
    return false;
}

enum frame_role roles_of_frame(struct roles *roles, const struct symbol_frame *frame)
{
    if (!frame->named)
        return FRAME_PROGRAM;
    enum frame_role role = classify_once(
        &roles->by[frame->generated ? GENERATED_FUNCTION : FUNCTION], frame->function);
    if (role != FRAME_PROGRAM)
        return role;
    if (frame->symbol != NULL && name_is_rust(frame->symbol) && in_rust_library(frame->function))
        return FRAME_STANDARD_LIBRARY;
    if (frame->generated)
        return classify_once(&roles->by[GENERATED_SOURCE], frame->file);
    /* Without inlined frames, a program's function shows the file of what was inlined into it. */
    return frame->inlined ? classify_once(&roles->by[SOURCE], frame->file) : FRAME_PROGRAM;
}

bool roles_in_engine(struct roles *roles, const char *file_name, const struct symbol_frame *frame)
{
    if (!frame->generated)
        return classify_once(&roles->by[ENGINE_MODULE], file_name) != FRAME_PROGRAM;
    return classify_once(&roles->by[ENGINE_METHOD], frame->function) != FRAME_PROGRAM;
}

/* Whether the frame at `index` is a helper of a caller that is itself passed over: a function
 * inside an allocator that is linked into the program, a wrapper's nameless helper, or precompiled
 * code of a runtime below a method that its perf map names. */
static bool is_helper(const struct symbol_frame *frames, size_t count, size_t index)
{
    size_t caller = index;
    while (caller < count && frames[caller].role == FRAME_PROGRAM && !frames[caller].named)
        caller++;
    if (caller > index && caller < count) {
        enum frame_role role = frames[caller].role;
        if (frames[index].generated && frames[caller].generated)
            return true;
        if ((role == FRAME_KNOWN_WRAPPER || role == FRAME_USER_WRAPPER) &&
            caller - index <= MAX_WRAPPER_HELPERS)
            return true;
    }
    while (caller < count && frames[caller].role == FRAME_PROGRAM)
        caller++;
    return caller < count && frames[caller].role == FRAME_ALLOCATOR;
}

static size_t innermost_site(const struct symbol_frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (frames[i].role == FRAME_PROGRAM && !is_helper(frames, count, i))
            return i;
    }
    for (size_t i = 0; i < count; i++) {
        if (frames[i].role != FRAME_ALLOCATOR)
            return i;
    }
    return 0;
}

static bool is_own_function(const struct symbol_frame *frame)
{
    return frame->role == FRAME_PROGRAM && frame->named && !(frame->generated && frame->in_engine);
}

/* The first frame from `start` on that is a method of the program, or `count`. */
static size_t next_method(const struct symbol_frame *frames, size_t count, size_t start)
{
    while (start < count && !(frames[start].generated && is_own_function(&frames[start])))
        start++;
    return start;
}

struct symbol_site symbol_site_of(const struct symbol_frame *frames, size_t count)
{
    struct symbol_site site = {.index = innermost_site(frames, count), .caller = count};
    size_t method =
        frames[site.index].in_engine ? next_method(frames, count, site.index) : site.index;
    site.index = method < count ? method : site.index;
    for (size_t i = site.index + 1; i < count && !site.is_final; i++) {
        /* Names are interned. */
        if (frames[i].role != FRAME_PROGRAM || frames[i].function == frames[site.index].function)
            continue;
        site.is_final = is_own_function(&frames[i]);
        if (site.is_final || site.caller == count)
            site.caller = i;
    }
    site.is_final &=
        method < count && frames[site.index].role == FRAME_PROGRAM && site.index < count / 2;
    return site;
}

const char *frame_role_name(enum frame_role role)
{
    static const char *const names[] = {
        [FRAME_PROGRAM] = "program",
        [FRAME_ALLOCATOR] = "allocator",
        [FRAME_LIBC] = "libc",
        [FRAME_LOADER] = "loader",
        [FRAME_STANDARD_LIBRARY] = "standard_library",
        [FRAME_KNOWN_WRAPPER] = "wrapper",
        [FRAME_USER_WRAPPER] = "wrapper",
    };
    return names[role];
}
