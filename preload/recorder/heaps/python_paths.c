#include "preload/recorder/heaps/python_paths.h"

enum { MAX_DEPTH = 8 };

static const char DATA[] = "(data)", OMITTED[] = "...";

struct step {
    uint32_t from; /* 0 for a holder */
    const char *attribute, *text;

    uint32_t number, depth;
    enum trace_holder_kind kind;
};

struct python_paths {
    GPtrArray *steps; /* by number */
    GHashTable *known;
};

static guint hash_step(const void *key)
{
    const struct step *step = key;
    return (step->from * 31 + g_direct_hash(step->attribute)) * 31 + g_direct_hash(step->text);
}

static gboolean is_same_step(const void *left, const void *right)
{
    const struct step *a = left, *b = right;
    return a->from == b->from && a->attribute == b->attribute && a->text == b->text;
}

struct python_paths *python_paths_new(void)
{
    struct python_paths *paths = g_new(struct python_paths, 1);
    paths->steps = g_ptr_array_new_with_free_func(g_free);
    paths->known = g_hash_table_new(hash_step, is_same_step);
    g_ptr_array_add(paths->steps, NULL);
    return paths;
}

void python_paths_free(struct python_paths *paths)
{
    g_hash_table_unref(paths->known);
    g_ptr_array_unref(paths->steps);
    g_free(paths);
}

static const struct step *step_at(const struct python_paths *paths, uint32_t path)
{
    return paths->steps->pdata[path];
}

static uint32_t number_of(struct python_paths *paths, struct step wanted)
{
    struct step *step = g_hash_table_lookup(paths->known, &wanted);
    if (step == NULL) {
        wanted.number = paths->steps->len;
        wanted.depth = wanted.from != 0 ? step_at(paths, wanted.from)->depth + 1 : 0;
        g_ptr_array_add(paths->steps, step = g_memdup2(&wanted, sizeof wanted));
        g_hash_table_add(paths->known, step);
    }
    return step->number;
}

uint32_t python_path_start(struct python_paths *paths, enum trace_holder_kind kind,
                           const char *holder)
{
    return number_of(paths, (struct step){.text = holder, .kind = kind});
}

uint32_t python_path_extend(struct python_paths *paths, uint32_t from, const char *attribute,
                            const char *type)
{
    const struct step *last = step_at(paths, from);
    if (last->depth < MAX_DEPTH)
        return number_of(paths, (struct step){.from = from, .attribute = attribute, .text = type});
    from = last->depth > MAX_DEPTH ? last->from
                                   : number_of(paths, (struct step){.from = from, .text = OMITTED});
    return number_of(paths, (struct step){.from = from, .text = type});
}

uint32_t python_path_to_data(struct python_paths *paths, uint32_t from)
{
    return number_of(paths, (struct step){.from = from, .text = DATA});
}

uint32_t python_path_owner(const struct python_paths *paths, uint32_t path)
{
    return step_at(paths, path)->text == DATA ? step_at(paths, path)->from : path;
}

void python_path_describe(const void *paths, uint32_t path, struct trace_scan_group *group,
                          GStringChunk *texts)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const struct step *step = step_at(paths, path);
    for (; step->from != 0; step = step_at(paths, step->from)) {
        g_string_prepend(g_string_prepend(text, step->text), " -> ");
        if (step->attribute != NULL)
            g_string_prepend_c(g_string_prepend(text, step->attribute), '.');
    }
    group->kind = step->kind;
    group->holder = g_string_chunk_insert_const(texts, step->text);
    group->named_path = g_string_chunk_insert_const(texts, g_string_prepend(text, step->text)->str);
}
