#include "analyzer/symbols/symbols.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "analyzer/symbols/debug_info.h"
#include "analyzer/symbols/names.h"
#include "analyzer/symbols/roles.h"
#include "common/system/functions.h"

struct symbol_module {
    char *path, *file_name, *build_id;
    enum frame_role role;
    bool searched; /* `located` is filled in */
    struct located located;
    struct functions *functions; /* NULL until first used */
    bool opened_debug_info;      /* `debug_info` is final, even if NULL */
    struct debug_info *debug_info;
};

struct symbolizer {
    struct locator *locator;
    struct roles *roles;
    uint64_t options_hash;
    bool system_lines;
    GHashTable *modules;   /* "BUILD_ID PATH" -> struct symbol_module */
    GHashTable *demangled; /* symbol -> function, both in `strings` */
    GStringChunk *strings;
    GArray *frames; /* the last answer */
};

static void free_module(void *data)
{
    struct symbol_module *module = data;
    debug_info_free(module->debug_info);
    g_clear_pointer(&module->functions, functions_free);
    located_clear(&module->located);
    g_free(module->path);
    g_free(module->file_name);
    g_free(module->build_id);
    g_free(module);
}

/* Each option and the variable hold one pattern, or several separated by commas. */
static char **user_wrappers(const struct symbol_options *options)
{
    const char *variable = g_getenv("FRAGTRACE_WRAPPERS");
    g_autofree char *given = options->wrappers ? g_strjoinv(",", options->wrappers) : g_strdup("");
    g_autofree char *all = g_strconcat(given, ",", variable, NULL);
    char **patterns = g_strsplit(all, ",", 0);
    for (char **pattern = patterns; *pattern != NULL; pattern++)
        g_strstrip(*pattern);
    return patterns;
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return text != NULL ? XXH3_64bits_withSeed(text, strlen(text), seed) : seed;
}

static uint64_t hash_list(char *const *list, uint64_t seed)
{
    for (; list != NULL && *list != NULL; list++)
        seed = hash_text(*list, seed);
    return seed;
}

struct symbolizer *symbolizer_new(const struct symbol_options *options)
{
    static const struct symbol_options defaults;
    if (options == NULL)
        options = &defaults;
    struct symbolizer *symbolizer = g_new0(struct symbolizer, 1);
    g_auto(GStrv) wrappers = user_wrappers(options);
    symbolizer->options_hash =
        hash_list(wrappers, hash_list(options->debug_dirs,
                                      hash_text(options->sysroot, options->system_lines)));
    symbolizer->system_lines = options->system_lines;
    symbolizer->locator = locator_new(options);
    symbolizer->roles = roles_new(wrappers);
    symbolizer->modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_module);
    symbolizer->demangled = g_hash_table_new(NULL, NULL);
    symbolizer->strings = g_string_chunk_new(1 << 16);
    symbolizer->frames = g_array_new(false, true, sizeof(struct symbol_frame));
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (symbolizer == NULL)
        return;
    g_hash_table_unref(symbolizer->modules);
    g_hash_table_unref(symbolizer->demangled);
    locator_free(symbolizer->locator);
    roles_free(symbolizer->roles);
    g_string_chunk_free(symbolizer->strings);
    g_array_unref(symbolizer->frames);
    g_free(symbolizer);
}

struct symbol_module *symbolizer_module(struct symbolizer *symbolizer, const char *path,
                                        const char *build_id)
{
    if (build_id == NULL)
        build_id = "";
    g_autofree char *key = g_strconcat(build_id, " ", path, NULL);
    struct symbol_module *module = g_hash_table_lookup(symbolizer->modules, key);
    if (module != NULL)
        return module;
    module = g_new0(struct symbol_module, 1);
    module->path = g_strdup(path);
    module->file_name = g_path_get_basename(path);
    module->build_id = g_strdup(build_id);
    module->role = roles_of_module(symbolizer->roles, module->file_name);
    g_hash_table_insert(symbolizer->modules, g_steal_pointer(&key), module);
    return module;
}

static const struct elf_file *file_of(struct symbolizer *symbolizer, struct symbol_module *module)
{
    if (!module->searched)
        module->located = locator_find(symbolizer->locator, module->path, module->build_id);
    module->searched = true;
    return module->located.file;
}

/* Inflating a distribution's debug file for libc takes longer than loading a small trace, for lines
 * in frames that no site is named after. So those are read only where the options ask for them. */
static bool offers_debug_info(struct symbolizer *symbolizer, struct symbol_module *module)
{
    const struct elf_file *file = file_of(symbolizer, module);
    return file != NULL && file->has_debug_info &&
           (module->role == FRAME_PROGRAM || !module->located.from_system ||
            symbolizer->system_lines);
}

static struct debug_info *debug_info_of(struct symbolizer *symbolizer, struct symbol_module *module)
{
    if (!module->opened_debug_info && offers_debug_info(symbolizer, module))
        module->debug_info =
            debug_info_new(module->located.file, symbolizer->locator, symbolizer->strings);
    module->opened_debug_info = true;
    return module->debug_info;
}

static const char *find_symbol(struct symbolizer *symbolizer, struct symbol_module *module,
                               uint64_t address)
{
    if (file_of(symbolizer, module) == NULL)
        return NULL;
    if (module->functions == NULL)
        module->functions = functions_read(module->located.file->elf);
    const struct function *function =
        functions_find(module->functions, address, ALIAS_FIRST_LISTED);
    return function != NULL ? function->name : NULL;
}

/* Takes `text`, which may be NULL, and returns the symbolizer's one copy of it. */
static const char *intern(struct symbolizer *symbolizer, char *text)
{
    const char *kept = text ? g_string_chunk_insert_const(symbolizer->strings, text) : NULL;
    g_free(text);
    return kept;
}

static void name_from_symbol(struct symbolizer *symbolizer, struct symbol_frame *frame,
                             const char *symbol)
{
    frame->symbol = g_string_chunk_insert_const(symbolizer->strings, symbol);
    if (frame->function != NULL)
        return;
    frame->function = g_hash_table_lookup(symbolizer->demangled, frame->symbol);
    if (frame->function != NULL)
        return;
    frame->function = intern(symbolizer, name_demangle(symbol));
    g_hash_table_insert(symbolizer->demangled, (void *)frame->symbol, (void *)frame->function);
}

static void resolve_in_module(struct symbolizer *symbolizer, struct symbol_module *module,
                              uint64_t offset, const char *symbol)
{
    GArray *frames = symbolizer->frames;
    struct debug_info *info = debug_info_of(symbolizer, module);
    if (info != NULL)
        debug_info_frames(info, offset - 1, frames);
    if (frames->len == 0)
        g_array_set_size(frames, 1);

    struct symbol_frame *outermost = &g_array_index(frames, struct symbol_frame, frames->len - 1);
    bool is_program = module->role == FRAME_PROGRAM;
    if (is_program && outermost->symbol != NULL && outermost->function != NULL)
        return;
    if (symbol == NULL)
        symbol = find_symbol(symbolizer, module, offset - 1);
    if (symbol == NULL)
        return;
    /* libc's debug information has its internal names, such as __GI___strdup. */
    if (!is_program)
        outermost->function = NULL;
    name_from_symbol(symbolizer, outermost, symbol);
}

static void resolve_generated(struct symbolizer *symbolizer, const char *perf_name)
{
    struct symbol_frame frame = {.generated = true};
    if (perf_name != NULL) {
        struct generated_name name = name_of_generated(perf_name);
        frame.function = intern(symbolizer, name.function);
        frame.symbol = g_string_chunk_insert_const(symbolizer->strings, perf_name);
        frame.file = intern(symbolizer, name.file);
        frame.line = name.line;
        frame.in_engine = !name.is_method;
    }
    g_array_append_val(symbolizer->frames, frame);
}

size_t symbolizer_resolve(struct symbolizer *symbolizer, struct symbol_module *module,
                          uint64_t offset, const char *recorded_name,
                          const struct symbol_frame **frames)
{
    if (recorded_name != NULL && *recorded_name == '\0')
        recorded_name = NULL;
    g_array_set_size(symbolizer->frames, 0);
    if (module != NULL)
        resolve_in_module(symbolizer, module, offset, recorded_name);
    else
        resolve_generated(symbolizer, recorded_name);

    for (guint i = 0; i < symbolizer->frames->len; i++) {
        struct symbol_frame *frame = &g_array_index(symbolizer->frames, struct symbol_frame, i);
        frame->named = frame->function != NULL;
        if (!frame->named) {
            const char *place = module != NULL ? module->file_name : "[generated]";
            frame->function = intern(symbolizer, g_strdup_printf("%s+0x%" PRIx64, place, offset));
        }
        bool by_module = module != NULL && module->role != FRAME_PROGRAM;
        frame->role = by_module ? module->role : roles_of_frame(symbolizer->roles, frame);
        frame->in_engine |=
            roles_in_engine(symbolizer->roles, module ? module->file_name : NULL, frame);
    }
    *frames = (const struct symbol_frame *)symbolizer->frames->data;
    return symbolizer->frames->len;
}

struct symbol_status symbolizer_status(struct symbolizer *symbolizer, struct symbol_module *module)
{
    const struct elf_file *file = file_of(symbolizer, module);
    struct symbol_status status = {.level = SYMBOLS_NO_FILE, .rejected = module->located.rejected};
    if (file == NULL)
        return status;
    status.file = file->path;
    status.level = file->symbols != NULL ? SYMBOLS_TABLE : SYMBOLS_EXPORTED;
    if (debug_info_of(symbolizer, module) != NULL)
        status.level = SYMBOLS_DEBUG_INFO;
    return status;
}

uint64_t symbolizer_fingerprint(struct symbolizer *symbolizer)
{
    uint64_t sum = symbolizer->options_hash;
    GHashTableIter each;
    void *key, *value;
    g_hash_table_iter_init(&each, symbolizer->modules);
    while (g_hash_table_iter_next(&each, &key, &value)) {
        struct symbol_module *module = value;
        const struct elf_file *file = file_of(symbolizer, module);
        uint64_t hash = hash_text(module->located.rejected, hash_text(key, 0));
        if (file != NULL) {
            const uint64_t identity[] = {file->size_bytes, file->modified_ns,
                                         offers_debug_info(symbolizer, module)};
            hash = XXH3_64bits_withSeed(identity, sizeof identity, hash_text(file->path, hash));
        }
        sum += hash;
    }
    return sum;
}

const char *symbol_level_name(enum symbol_level level)
{
    static const char *const names[] = {"no_file", "exported", "symbols", "debug_info"};
    return names[level];
}
