#include "analyzer/query/identity.h"

#include <string.h>

#include "common/base/text.h"

/* The end of the bracketed text that starts at `open`, or of the string. */
static const char *after_brackets(const char *open, char close)
{
    int depth = 0;
    for (const char *at = open; *at != '\0'; at++) {
        depth += (*at == *open) - (*at == close && at[-1] != '-');
        if (depth == 0)
            return at + 1;
    }
    return open + strlen(open);
}

static bool follows_name(const GString *out)
{
    return out->len > 0 && !g_str_has_suffix(out->str, "operator") &&
           !g_str_has_suffix(out->str, "operator<");
}

/* Compilers spell template arguments differently and number lambdas as they meet them; the
 * parameters of a lambda's enclosing function show only in some of its names. */
static const char *portable_name(const char *function)
{
    static const char anonymous[] = "(anonymous namespace)::";
    g_autofree char *text = text_for_terminal(function);
    g_autoptr(GString) out = g_string_new(NULL);
    const char *at = text;
    while (*at != '\0') {
        if (g_str_has_prefix(at, anonymous)) {
            at += strlen(anonymous);
        } else if (g_str_has_prefix(at, "::<") || (*at == '<' && follows_name(out))) {
            at = after_brackets(strchr(at, '<'), '>');
        } else if (*at == '(' && follows_name(out)) {
            at = after_brackets(at, ')');
            at += g_str_has_prefix(at, " const") ? strlen(" const") : 0;
        } else if (*at == '{' || (g_str_has_prefix(at, "$_") && g_ascii_isdigit(at[2]))) {
            at = *at == '{' ? after_brackets(at, '}') : at + 2 + strspn(at + 2, "0123456789");
            g_string_append(out, "{lambda}");
        } else {
            g_string_append_c(out, *at++);
        }
    }
    return g_intern_string(g_strchomp(out->str));
}

static const char *identity_name(const char *function)
{
    const char *special = function;
    while (g_ascii_isalnum(*special) || *special == '_' || *special == ':')
        special++;
    return *special == '\0' ? g_intern_string(function) : portable_name(function);
}

/* A site under the JVM or node is named after a method, but baselines also list the runtime's
 * functions inside it. */
static size_t first_frame(const struct stack *stack)
{
    size_t first = stack->site;
    while (first > 0 && strcmp(stack->frames[first - 1].role, "allocator") != 0)
        first--;
    return first;
}

/* Of a name that recursion repeats, the outermost call is kept: its place does not depend on how
 * deep the recursion went. The innermost function always stays first. */
static void add_name(GPtrArray *names, const char *name)
{
    if (names->len > 0 && names->pdata[0] == name)
        return;
    g_ptr_array_remove(names, (void *)name);
    g_ptr_array_add(names, (void *)name);
}

/* Every file has a <module> and many an __init__, so the file's name is part of a function's. */
static const char *script_name(const struct stack_frame *frame)
{
    g_autofree char *file = g_path_get_basename(frame->file);
    g_autofree char *name = g_strconcat(file, ":", frame->function, NULL);
    if (g_str_has_prefix(frame->file, "(")) /* Perl numbers its evals */
        return g_intern_string(frame->function);
    return text_kept(text_for_terminal(name));
}

GPtrArray *identity_of_stack(const struct stack *stack)
{
    GPtrArray *names = g_ptr_array_new();
    bool has_scripts = stack_has_scripts(stack);
    for (size_t i = has_scripts ? stack->site : first_frame(stack); i < stack->count; i++) {
        const struct stack_frame *frame = &stack->frames[i];
        if (!has_scripts && frame->in_program && frame->named)
            add_name(names, identity_name(frame->function));
        else if (frame->language != NULL &&
                 g_str_equal(frame->role, stack->frames[stack->site].role))
            add_name(names, script_name(frame));
    }
    return names;
}

json_t *identity_to_json(const GPtrArray *identity)
{
    json_t *names = json_array();
    for (guint i = 0; i < identity->len; i++)
        json_array_append_new(names, json_text(identity->pdata[i]));
    return names;
}

int identity_compare(const GPtrArray *left, const GPtrArray *right)
{
    for (guint i = 0; i < MIN(left->len, right->len); i++) {
        if (left->pdata[i] != right->pdata[i])
            return strcmp(left->pdata[i], right->pdata[i]);
    }
    return (left->len > right->len) - (left->len < right->len);
}

static int compare_keys(const void *left, const void *right, G_GNUC_UNUSED void *data)
{
    return identity_compare(left, right);
}

GTree *identity_map_new(GDestroyNotify free_value)
{
    return g_tree_new_full(compare_keys, NULL, (GDestroyNotify)g_ptr_array_unref, free_value);
}

void *identity_map_entry(GTree *map, GPtrArray *identity, size_t size_bytes)
{
    GPtrArray **value = g_tree_lookup(map, identity);
    if (value == NULL) {
        value = g_malloc0(size_bytes);
        *value = g_ptr_array_ref(identity);
        g_tree_insert(map, identity, value);
    }
    g_ptr_array_unref(identity);
    return value;
}

GPtrArray *identity_map_values(GTree *map)
{
    GPtrArray *values = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(map); node != NULL; node = g_tree_node_next(node))
        g_ptr_array_add(values, g_tree_node_value(node));
    return values;
}
