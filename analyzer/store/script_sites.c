#include "analyzer/store/script_sites.h"

#include <string.h>

enum owner { NOBODY, STANDARD_LIBRARY, PACKAGE, PROGRAM, GENERATED };

/* The patterns are for a file's path. */
static const struct language {
    const char *name, *evaluator;
    const char *packages, *standard_library, *generated;
} languages[] = {
    [TRACE_LANGUAGE_PYTHON] = {"python", "_PyEval_EvalFrameDefault", "/(site|dist)-packages/",
                               "/lib(64)?/python3[.0-9]+(\\.zip)?/|^<frozen ", "^<.*>$"},
    [TRACE_LANGUAGE_RUBY] = {"ruby", "rb_vm_exec", "/(gems|vendor_ruby|site_ruby)/",
                             "/ruby/[0-9]+\\.[.0-9]+/|^<internal:", "^\\(.*\\)$"},
    [TRACE_LANGUAGE_PERL] = {"perl", "Perl_runops_", "/perl5/|^/usr/local/.*/perl/5",
                             "^/usr/.*/perl(-base/|/5)", "^\\(.*eval "},
    [TRACE_LANGUAGE_PHP] = {"php", "execute_ex", "/vendor/", "^/usr/share/php/",
                            "eval\\(\\)'d code$|^Command line code$"},
};

const char *script_language_name(enum trace_language language)
{
    return languages[language].name;
}

bool script_is_evaluator(enum trace_language language, const char *function)
{
    return g_str_has_prefix(function, languages[language].evaluator);
}

/* Ruby has not exported its evaluator since 3.3. */
bool script_may_be_evaluator(enum trace_language language, const char *function)
{
    return language == TRACE_LANGUAGE_RUBY &&
           (g_str_has_prefix(function, "libruby") || g_str_has_prefix(function, "ruby"));
}

static bool matches(const char *pattern, const char *path)
{
    return g_regex_match_simple(pattern, path, G_REGEX_RAW, 0);
}

static enum owner owner_of_file(GHashTable *known, const struct language *language,
                                const char *path)
{
    enum owner owner = GPOINTER_TO_UINT(g_hash_table_lookup(known, path));
    if (owner == NOBODY) {
        owner = matches(language->packages, path)           ? PACKAGE
                : matches(language->standard_library, path) ? STANDARD_LIBRARY
                : matches(language->generated, path)        ? GENERATED
                                                            : PROGRAM;
        g_hash_table_insert(known, (char *)path, GUINT_TO_POINTER(owner));
    }
    return owner;
}

/* The command that an installer writes for a package, such as /usr/bin/gunicorn. */
static bool is_launcher(const char *path)
{
    const char *name = strrchr(path, '/');
    return name != NULL && name - path >= 3 && strncmp(name - 3, "bin", 3) == 0 &&
           strchr(name, '.') == NULL;
}

/* Code that has no file is the program's if the program itself has none, as with `python -c`. */
static enum owner owner_of_frame(GHashTable *known, const struct trace_code *code, uint32_t id,
                                 uint32_t outermost)
{
    const struct trace_script_frame *frame = trace_script_frame(code, id);
    const char *path = code->symbols->pdata[frame->file];
    enum owner owner = owner_of_file(known, &languages[frame->language], path);
    if (owner == GENERATED)
        return frame->file == trace_script_frame(code, outermost)->file ? PROGRAM
                                                                        : STANDARD_LIBRARY;
    return owner == PROGRAM && id == outermost && is_launcher(path) ? PACKAGE : owner;
}

struct script_site *script_sites_new(const struct trace_code *code)
{
    static const char *const roles[] = {
        [STANDARD_LIBRARY] = "standard_library", [PACKAGE] = "package", [PROGRAM] = "program"};
    struct script_site *sites = g_new0(struct script_site, code->script_frames->len);
    g_autofree enum owner *owners = g_new0(enum owner, code->script_frames->len);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    for (uint32_t id = 1; id < code->script_frames->len; id++) {
        const struct trace_script_frame *frame = trace_script_frame(code, id);
        struct script_site *site = &sites[id];
        *site = sites[frame->parent];
        site->level += frame->is_entry;
        if (frame->language == TRACE_LANGUAGE_NONE || frame->function == 0 || frame->file == 0)
            continue;
        site->innermost = id;
        site->outermost = site->outermost != 0 ? site->outermost : id;
        owners[id] = owner_of_frame(known, code, id, site->outermost);
        site->role = roles[owners[id]];
        site->site = owners[id] >= owners[site->site] ? id : site->site;
    }
    return sites;
}
