#include "analyzer/symbols/names.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

/* Dots also belong to Go's and Rust's names, so only these words start a suffix. */
static bool is_clone_suffix(const char *after_dot)
{
    static const char *const words[] = {"isra", "constprop", "part",   "cold",        "lto_priv",
                                        "llvm", "clone",     "__uniq", "specialized", "localalias",
                                        "cfi",  "_omp_fn",   "__part", "argelim",     "argprom"};
    size_t length = strcspn(after_dot, ".");
    /* A compiler numbers these, and a Go function may have such a name. */
    if (g_str_equal(after_dot, "clone") || g_str_equal(after_dot, "part"))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        if (strlen(words[i]) == length && strncmp(after_dot, words[i], length) == 0)
            return true;
    }
    return length > 0 && strspn(after_dot, DIGITS) == length;
}

static char *without_suffixes(const char *symbol)
{
    char *name = g_strdup(symbol);
    char *version = *name != '\0' ? strchr(name + 1, '@') : NULL;
    if (version != NULL)
        *version = '\0';
    /* Rust spells the :: inside a name's parts as two dots, as in core..clone..Clone. */
    char *start =
        g_str_has_prefix(name, "_ZN") && name_is_rust(name) ? g_strrstr(name, "17h") : name;
    for (char *dot = strchr(start, '.'); dot != NULL; dot = strchr(dot + 1, '.')) {
        if (dot > name && is_clone_suffix(dot + 1)) {
            *dot = '\0';
            break;
        }
    }
    return name;
}

static void remove_abi_tags(char *name)
{
    char *tag, *end;
    while ((tag = strstr(name, "[abi:")) != NULL && (end = strchr(tag, ']')) != NULL)
        memmove(tag, end + 1, strlen(end + 1) + 1);
}

bool name_is_rust(const char *symbol)
{
    if (g_str_has_prefix(symbol, "_R"))
        return g_ascii_isupper(symbol[2]);
    if (!g_str_has_prefix(symbol, "_ZN"))
        return false;
    const char *hash = g_strrstr(symbol, "17h");
    return hash != NULL && strspn(hash + 3, DIGITS "abcdef") == 16 && hash[19] == 'E';
}

char *name_demangle(const char *symbol)
{
    char *name = without_suffixes(symbol);
    char *demangled = name_is_rust(name) ? rust_demangle(name, DMGL_NO_OPTS) : NULL;
    if (demangled == NULL && g_str_has_prefix(name, "_Z"))
        demangled = cplus_demangle_v3(name, DMGL_ANSI);
    if (demangled == NULL)
        return name;
    g_free(name);
    remove_abi_tags(demangled);
    return demangled;
}

/* "instance void [Assembly] Space.Type::Method(int32)[OptimizedTier1]" */
static bool parse_dotnet(const char *text, struct generated_name *name)
{
    const char *method = strstr(text, "::");
    const char *owner = method ? g_strrstr_len(text, method - text, "] ") : NULL;
    const char *assembly = owner ? g_strrstr_len(text, owner - text, "[") : NULL;
    if (assembly == NULL)
        return false;
    name->file = g_strndup(assembly + 1, owner - assembly - 1);
    owner += 2;
    name->function = g_strndup(owner, method + strcspn(method, "(") - owner);
    return true;
}

/* Removes a trailing ":NUMBER" and returns the number, or 0. */
static unsigned take_number(char *text)
{
    char *colon = strrchr(text, ':');
    if (colon == NULL || colon[1] == '\0' || colon[1 + strspn(colon + 1, DIGITS)] != '\0')
        return 0;
    *colon = '\0';
    return (unsigned)strtoul(colon + 1, NULL, 10);
}

/* "JS:*name /path/script.js:12:3", where the mark after the colon is the tier. */
static bool parse_node(const char *text, struct generated_name *name)
{
    static const char *const kinds[] = {
        "JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:"};
    const char *rest = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (g_str_has_prefix(text, kinds[i]))
            rest = text + strlen(kinds[i]);
    }
    if (rest == NULL)
        return false;
    rest += strspn(rest, "*~^+'");
    /* A path may hold spaces, and so may a name ("get length"). */
    const char *space = strstr(rest, " /");
    space = space ? space : strstr(rest, " file:");
    space = space ? space : strrchr(rest, ' ');
    size_t length = space ? (size_t)(space - rest) : strlen(rest);
    name->function = length > 0 ? g_strndup(rest, length) : g_strdup("(anonymous)");
    if (space != NULL && space[1] != '\0') {
        name->file = g_strdup(space + 1);
        unsigned last = take_number(name->file);
        unsigned before = take_number(name->file);
        name->line = before != 0 ? before : last;
    }
    return true;
}

/* "java.lang.String java.lang.String.substring(int, int)" */
static bool parse_java(const char *text, struct generated_name *name)
{
    const char *method = strchr(text, ' ');
    if (method == NULL || !g_str_has_suffix(text, ")"))
        return false;
    size_t length = strcspn(++method, "( ");
    if (method[length] != '(' || memchr(method, '.', length) == NULL)
        return false;
    /* A hidden class, such as a lambda's, has its address in its name. */
    const char *address = g_strstr_len(method, (gssize)length, "/0x");
    const char *last = address ? memchr(address, '.', method + length - address) : NULL;
    if (last == NULL)
        name->function = g_strndup(method, length);
    else
        name->function = g_strdup_printf("%.*s%.*s", (int)(address - method), method,
                                         (int)(method + length - last), last);
    return true;
}

struct generated_name name_of_generated(const char *perf_name)
{
    struct generated_name name = {0};
    name.is_method = parse_node(perf_name, &name) || parse_dotnet(perf_name, &name) ||
                     parse_java(perf_name, &name);
    if (!name.is_method)
        name.function = name_demangle(perf_name);
    return name;
}
