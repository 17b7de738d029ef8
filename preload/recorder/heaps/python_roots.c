#include "preload/recorder/heaps/python_roots.h"

enum {
    THREAD_NEXT = 8,
    THREAD_INTERPRETER = 16,
    RUNTIME_SEARCH_BYTES = 1 << 10, /* the main interpreter is listed within these, */
    THREADS_SEARCH_BYTES = 8 << 10, /* and its threads within these */
    MAX_THREADS = 1 << 16,
    MAX_FRAMES = 1 << 20, /* of all threads */
};

static GArray *roots_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct python_root));
}

/* A key that is no identifier is data. */
static const char *add_root(struct python *python, GArray *roots, const char *scope, uint64_t key,
                            uint64_t object)
{
    const char *name = python_identifier(python, key);
    g_autofree char *whole =
        g_strconcat(scope, *scope != '\0' ? "." : "", name != NULL ? name : "?", NULL);
    struct python_root root = {object, python_intern(python, whole)};
    g_array_append_val(roots, root);
    return root.name;
}

static uint64_t globals_of(struct python *python, uint64_t module)
{
    return python_is(python, module, PYTHON_MODULE) ? python_word(python, module + PYTHON_CONTENTS)
                                                    : 0;
}

/* A module moves to the end of sys.modules as its import ends, so it follows those that it
 * imports. __main__ is never imported, and belongs last. */
static void add_modules(struct python *python, GArray *roots, uint64_t table, bool main_only)
{
    struct python_entries entries = python_dict_entries(python, table);
    for (uint64_t key, module; python_next_entry(python, &entries, &key, &module);) {
        bool is_main = g_strcmp0(python_identifier(python, key), "__main__") == 0;
        if (is_main == main_only && globals_of(python, module) != 0) {
            add_root(python, roots, "", key, module);
            add_root(python, roots, "", key, globals_of(python, module));
        }
    }
}

GArray *python_imported_modules(struct python *python, const GArray *modules)
{
    GArray *roots = roots_new();
    for (guint i = 0; i < modules->len; i++) {
        uint64_t globals = globals_of(python, g_array_index(modules, uint64_t, i));
        const char *name = python_identifier(python, python_dict_find(python, globals, "__name__"));
        if (g_strcmp0(name, "sys") != 0)
            continue;
        uint64_t table = python_dict_find(python, globals, "modules");
        add_modules(python, roots, table, false);
        add_modules(python, roots, table, true);
    }
    return roots;
}

static void add_entries(struct python *python, GArray *roots, const char *scope, uint64_t dict)
{
    struct python_entries entries = python_dict_entries(python, dict);
    for (uint64_t key, value; python_next_entry(python, &entries, &key, &value);)
        add_root(python, roots, scope, key, value);
}

GArray *python_globals(struct python *python, const GArray *imported)
{
    GArray *roots = roots_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < imported->len; i++) {
        struct python_root module = g_array_index(imported, struct python_root, i);
        if (g_hash_table_add(seen, GSIZE_TO_POINTER(module.object)))
            add_entries(python, roots, module.name, module.object);
    }
    for (guint i = 0, count = roots->len; i < count; i++) {
        struct python_root global = g_array_index(roots, struct python_root, i);
        if (python_is(python, global.object, PYTHON_CLASS) &&
            g_hash_table_add(seen, GSIZE_TO_POINTER(global.object)))
            add_entries(python, roots, global.name,
                        python_word(python, global.object + PYTHON_TYPE_DICT));
    }
    return roots;
}

/* The offsets change between patch releases. An interpreter points to its first thread's state,
 * which has none before it and points back. */
static uint64_t first_thread_state(const struct python *python)
{
    for (uint64_t i = 0; python->runtime != 0 && i < RUNTIME_SEARCH_BYTES; i += PYTHON_WORD) {
        uint64_t interpreter = python_word(python, python->runtime + i);
        for (uint64_t n = 0; interpreter != 0 && n < THREADS_SEARCH_BYTES; n += PYTHON_WORD) {
            uint64_t state = python_word(python, interpreter + n);
            if (state != 0 && state != interpreter && python_word(python, state) == 0 &&
                python_word(python, state + THREAD_INTERPRETER) == interpreter)
                return state;
        }
    }
    return 0;
}

static void add_frame(struct python *python, GArray *roots, uint64_t frame)
{
    const struct python_layout *layout = python->layout;
    uint64_t code = python_word(python, frame + layout->frame_code) & ~(uint64_t)PYTHON_TAG_BITS;
    if (!python_is(python, code, PYTHON_CODE))
        return;
    const char *function = python_identifier(python, python_word(python, code + layout->code_name));
    g_autofree char *scope = g_strconcat(function != NULL ? function : "?", "()", NULL);
    const uint8_t lists[] = {layout->local_names, layout->cell_names, layout->free_names};
    uint64_t slot = frame + layout->frame_locals;
    for (size_t list = 0; list < G_N_ELEMENTS(lists) && lists[list] != 0; list++) {
        uint64_t names = python_word(python, code + lists[list]);
        uint64_t count = python_tuple_size(python, names);
        for (uint64_t i = 0; i < count; i++, slot += PYTHON_WORD)
            add_root(python, roots, scope, python_tuple_item(python, names, i),
                     python_word(python, slot) & ~(uint64_t)PYTHON_TAG_BITS);
    }
}

GArray *python_locals(struct python *python)
{
    const struct python_layout *layout = python->layout;
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    uint64_t state = first_thread_state(python);
    for (int count = 0; state != 0 && count < MAX_THREADS; count++) {
        uint64_t frame = python_word(python, state + layout->current_frame);
        if (layout->minor == 11 || layout->minor == 12)
            frame = python_word(python, frame + layout->in_cframe);
        for (; frame != 0 && frames->len < MAX_FRAMES;
             frame = python_word(python, frame + layout->previous))
            g_array_append_val(frames, frame);
        state = python_word(python, state + THREAD_NEXT);
    }
    GArray *roots = roots_new();
    for (guint i = frames->len; i-- > 0;)
        add_frame(python, roots, g_array_index(frames, uint64_t, i));
    return roots;
}

/* From 3.11 they are the last of the code's variables. */
uint64_t python_free_variable(struct python *python, uint64_t function, uint64_t index)
{
    const struct python_layout *layout = python->layout;
    uint64_t code = python_word(python, function + layout->function_code);
    uint64_t names = python_word(
        python, code + (layout->free_names != 0 ? layout->free_names : layout->local_names));
    uint64_t all = python_tuple_size(python, names);
    uint64_t count =
        python_tuple_size(python, python_word(python, function + layout->function_closure));
    return index < count && count <= all ? python_tuple_item(python, names, all - count + index)
                                         : 0;
}
