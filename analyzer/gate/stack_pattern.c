#include "analyzer/gate/stack_pattern.h"

#include <fnmatch.h>
#include <libiberty/demangle.h>
#include <limits.h>
#include <string.h>

/* Matches with * and ? alone as wildcards; C++ names are full of brackets. */
static bool glob_matches(const char *pattern, const char *text)
{
    if (*text == '\0')
        return false;
    if (strchr(pattern, '[') == NULL)
        return fnmatch(pattern, text, FNM_NOESCAPE) == 0;
    g_autoptr(GString) literal = g_string_new(pattern);
    g_string_replace(literal, "[", "[[]", 0);
    return fnmatch(literal->str, text, FNM_NOESCAPE) == 0;
}

static bool signature_matches(const char *glob, const char *symbol)
{
    g_autofree char *signature = cplus_demangle_v3(symbol, DMGL_PARAMS | DMGL_ANSI);
    return signature != NULL && glob_matches(glob, signature);
}

static const struct allocation_function {
    const char *name, *call;
} allocation_functions[] = {
    {"malloc", "malloc"},        {"operator new", "malloc"},    {"operator new[]", "malloc"},
    {"_Znwm", "malloc"},         {"_Znam", "malloc"},           {"_Znwj", "malloc"},
    {"_Znaj", "malloc"},         {"calloc", "calloc"},          {"realloc", "realloc"},
    {"reallocarray", "realloc"}, {"posix_memalign", "aligned"}, {"memalign", "aligned"},
    {"valloc", "aligned"},       {"aligned_alloc", "aligned"},
};

/* The kind of call that a function of this name makes, or NULL. */
static const char *call_of(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(allocation_functions); i++) {
        if (strcmp(name, allocation_functions[i].name) == 0)
            return allocation_functions[i].call;
    }
    return NULL;
}

bool sanitizer_pattern_matches(const char *pattern, const struct stack *stack, const char *call)
{
    bool from_start = *pattern == '^';
    pattern += from_start;
    int length = (int)strcspn(pattern, "$");
    g_autofree char *name = g_strndup(pattern, length);
    const char *named_call = call_of(name);
    if (named_call != NULL && (call == NULL || strcmp(call, named_call) == 0))
        return true;
    g_autofree char *glob = g_strdup_printf("%s%.*s%s", from_start ? "" : "*", length, pattern,
                                            pattern[length] == '$' ? "" : "*");
    /* The sanitizer's names have their parameters. */
    bool has_parameters = strchr(pattern, '(') != NULL;
    for (const struct stack_frame *at = stack->frames; at < stack->frames + stack->count; at++) {
        if ((at->named && glob_matches(glob, at->function)) || glob_matches(glob, at->file) ||
            glob_matches(glob, at->module) ||
            (has_parameters && signature_matches(glob, at->symbol)))
            return true;
    }
    return false;
}

bool valgrind_line_is_valid(const char *line)
{
    bool has_prefix = g_str_has_prefix(line, "fun:") || g_str_has_prefix(line, "obj:") ||
                      g_str_has_prefix(line, "src:");
    return has_prefix ? line[4] != '\0' : strcmp(line, "...") == 0;
}

static bool names_allocation_function(const char *line)
{
    const char *pattern = line + strlen("fun:");
    if (g_str_has_prefix(line, "obj:"))
        return strstr(pattern, "vgpreload") != NULL || strcmp(pattern, "*") == 0;
    if (g_str_has_prefix(line, "src:"))
        return glob_matches(pattern, "vg_replace_malloc.c") ||
               g_str_has_prefix(pattern, "vg_replace_malloc.c:");
    for (size_t i = 0; i < G_N_ELEMENTS(allocation_functions); i++) {
        if (glob_matches(pattern, allocation_functions[i].name))
            return true;
    }
    return g_str_has_prefix(pattern, "_Znw") || g_str_has_prefix(pattern, "_Zna");
}

/* libc has several names for one function: fopen, _IO_new_fopen, fopen@@GLIBC_2.2.5. */
static char *without_libc_decoration(const char *name)
{
    static const char *const prefixes[] = {"_", "GI_", "IO_", "libc_", "new_"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes);) {
        bool found = g_str_has_prefix(name, prefixes[i]);
        name += found ? strlen(prefixes[i]) : 0;
        i = found ? 0 : i + 1;
    }
    char *plain = g_strndup(name, strcspn(name, "@."));
    if (g_str_has_suffix(plain, "64"))
        plain[strlen(plain) - 2] = '\0';
    return plain;
}

static bool function_matches(const char *pattern, const struct stack_frame *frame)
{
    if (!frame->named)
        return glob_matches(pattern, "???");
    if (glob_matches(pattern, frame->symbol) || glob_matches(pattern, frame->function))
        return true;
    if (frame->in_system) {
        g_autofree char *wanted = without_libc_decoration(pattern);
        g_autofree char *name = without_libc_decoration(frame->function);
        return glob_matches(wanted, name) ||
               (strcmp(pattern, "(below main)") == 0 && g_str_has_prefix(name, "start_"));
    }
    if (!frame->inlined)
        return false;
    /* Valgrind names an inlined function without its scopes, where it finds a name at all, and
     * spells template arguments as the compiler does. */
    int length = g_str_has_prefix(pattern, "operator") ? INT_MAX : (int)strcspn(pattern, "<");
    g_autofree char *plain = g_strdup_printf("*::%.*s", length, pattern);
    g_autofree char *instance = g_strdup_printf("*::%.*s<*>", length, pattern);
    return glob_matches(plain, frame->function) || glob_matches(instance, frame->function) ||
           strcmp(pattern, "UnknownInlinedFun") == 0;
}

static bool source_matches(const char *pattern, const struct stack_frame *frame)
{
    g_autofree char *file = g_path_get_basename(frame->file);
    g_autofree char *place = g_strdup_printf("%s:%d", file, (int)frame->line);
    return *frame->file != '\0' && (glob_matches(pattern, file) || glob_matches(pattern, place));
}

/* Valgrind reports a library by its real path, which is under /usr where /lib links there. */
static bool object_matches(const char *pattern, const char *module)
{
    g_autofree char *merged = g_strconcat("/usr", module, NULL);
    return glob_matches(pattern, module) || glob_matches(pattern, merged) ||
           (g_str_has_prefix(module, "/usr/") && glob_matches(pattern, module + strlen("/usr")));
}

static bool line_matches(const char *line, const struct stack_frame *frame)
{
    const char *pattern = line + strlen("fun:");
    if (g_str_has_prefix(line, "fun:"))
        return function_matches(pattern, frame);
    if (g_str_has_prefix(line, "obj:"))
        return object_matches(pattern, frame->module);
    return source_matches(pattern, frame);
}

/* What libraries inline differs from one of their versions to the next. */
static bool is_optional(const struct stack_frame *frame)
{
    return frame->inlined && !frame->in_program;
}

/* Follows every way to match at once: reached[n] says that the lines so far can cover n frames. */
bool valgrind_lines_match(const GPtrArray *lines, const struct stack *stack)
{
    size_t count = stack->count;
    bool *reached = g_new0(bool, count + 1);
    reached[0] = true;
    guint first = 0;
    while (first < lines->len && strcmp(lines->pdata[first], "...") == 0)
        first++;
    bool skip_allocation = first < lines->len && names_allocation_function(lines->pdata[first]);

    if (skip_allocation && first + 1 < lines->len &&
        g_str_has_prefix(lines->pdata[first + 1], "fun:"))
        first += call_of((const char *)lines->pdata[first + 1] + strlen("fun:")) != NULL;

    bool alive = true;
    for (guint i = skip_allocation ? first + 1 : 0; alive && i < lines->len; i++) {
        const char *line = lines->pdata[i];
        bool any_frames = strcmp(line, "...") == 0;
        for (size_t n = 0; n < count; n++)
            reached[n + 1] |= reached[n] && (any_frames || is_optional(&stack->frames[n]));
        if (any_frames)
            continue;
        alive = false;
        for (size_t n = count; n > 0; n--) {
            reached[n] = reached[n - 1] && line_matches(line, &stack->frames[n - 1]);
            alive |= reached[n];
        }
        reached[0] = false;
    }
    g_free(reached);
    return alive;
}
