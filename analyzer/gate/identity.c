#include "analyzer/gate/identity.h"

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

/* Of a name that recursion repeats, the outermost call is kept: its place does not depend on how
 * deep the recursion went. The site's own function always stays first. */
GPtrArray *identity_of_stack(const struct stack *stack)
{
    GPtrArray *names = g_ptr_array_new();
    for (size_t i = stack->site; i < stack->count; i++) {
        if (!stack->frames[i].in_program || !stack->frames[i].named)
            continue;
        void *name = (void *)identity_name(stack->frames[i].function);
        if (names->len > 0 && names->pdata[0] == name)
            continue;
        g_ptr_array_remove(names, name);
        g_ptr_array_add(names, name);
    }
    return names;
}

guint identity_hash(const void *identity)
{
    const GPtrArray *names = identity;
    guint hash = 0;
    for (guint i = 0; i < names->len; i++)
        hash = hash * 31 + g_direct_hash(names->pdata[i]);
    return hash;
}

gboolean identity_equal(const void *left, const void *right)
{
    const GPtrArray *a = left, *b = right;
    return a->len == b->len && identity_shares(a, b, a->len);
}

int identity_compare(const GPtrArray *left, const GPtrArray *right)
{
    for (guint i = 0; i < MIN(left->len, right->len); i++) {
        if (left->pdata[i] != right->pdata[i])
            return strcmp(left->pdata[i], right->pdata[i]);
    }
    return (left->len > right->len) - (left->len < right->len);
}

bool identity_nested(const GPtrArray *left, const GPtrArray *right, guint skipped)
{
    const GPtrArray *part = left->len <= right->len ? left : right;
    const GPtrArray *whole = part == left ? right : left;
    guint matched = skipped;
    for (guint i = skipped; i < whole->len && matched < part->len; i++)
        matched += whole->pdata[i] == part->pdata[matched];
    return matched >= part->len;
}

uint64_t identity_digest(const GPtrArray *identity, guint skipped)
{
    uint64_t digest = 0;
    for (guint i = skipped; i < identity->len; i++)
        digest |= UINT64_C(1) << g_str_hash(identity->pdata[i]) % 61;
    return digest;
}

bool identity_shares(const GPtrArray *left, const GPtrArray *right, guint count)
{
    if (left->len < count || right->len < count)
        return false;
    for (guint i = 0; i < count; i++) {
        if (left->pdata[i] != right->pdata[i])
            return false;
    }
    return true;
}
