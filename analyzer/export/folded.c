#include "analyzer/export/formats.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/error.h"
#include "common/base/text.h"

static void add_sample(const struct sample *sample, void *data)
{
    GTree *lines = data;
    GString *names = g_string_new(NULL);

    for (size_t i = sample->depth; i-- > 0;) {
        /* The format has no escape for its separator, which Rust's [u8; 4] contains. */
        g_autofree char *name = text_for_terminal(sample->frames[i].label);
        g_string_append(names, g_strdelimit(name, ";", ','));
        if (i > 0)
            g_string_append_c(names, ';');
    }

    int64_t *total = g_tree_lookup(lines, names->str);
    if (total == NULL) {
        total = g_new0(int64_t, 1);
        g_tree_insert(lines, g_strdup(names->str), total);
    }
    if (__builtin_add_overflow(*total, sample->values[0], total))
        *total = INT64_MAX;
    g_string_free(names, TRUE);
}

static int compare_names(const void *first, const void *second, void *unused G_GNUC_UNUSED)
{
    return strcmp(first, second);
}

static gboolean append_line(void *names, void *total, void *out)
{
    g_string_append_printf(out, "%s %" PRId64 "\n", (const char *)names, *(const int64_t *)total);
    return FALSE;
}

GString *export_folded(const struct profile *profile, GError **error)
{
    g_autoptr(GTree) lines = g_tree_new_full(compare_names, NULL, g_free, g_free);

    if (!profile_visit(profile, &profile->weight, 1, add_sample, lines, error))
        return NULL;
    if (g_tree_nnodes(lines) == 0)
        print_warning("no stack has any %s weight here; try another --weight or --at",
                      profile->weight->name);

    /* The format has no comments. */
    g_autofree char *caveat = profile_caveat(profile, error);
    if (*error != NULL)
        return NULL;
    if (caveat != NULL && profile->weight != weight_named("mapped"))
        print_warning("%s", caveat);

    GString *out = g_string_new(NULL);
    g_tree_foreach(lines, append_line, out);
    return out;
}
