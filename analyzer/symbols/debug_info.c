#include "analyzer/symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

#include "analyzer/symbols/die_name.h"
#include "analyzer/symbols/names.h"

enum { MAX_NESTING = 256 };

struct range {
    uint64_t start, end;
    uint64_t reach; /* the highest end of this range and all before it */
    uint32_t value;
};

/* Finds which of many address ranges, which may overlap, holds an address. */
struct range_index {
    GArray *ranges;
    bool sorted;
};

static struct range_index *range_index_new(void)
{
    struct range_index *index = g_new0(struct range_index, 1);
    index->ranges = g_array_new(false, false, sizeof(struct range));
    return index;
}

static void range_index_free(struct range_index *index)
{
    if (index == NULL)
        return;
    g_array_unref(index->ranges);
    g_free(index);
}

/* Adds [start, end), unless it is empty or starts at 0, where linkers put discarded code. */
static void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint32_t value)
{
    if (start == 0 || end <= start)
        return;
    struct range range = {.start = start, .end = end, .value = value};
    g_array_append_val(index->ranges, range);
    index->sorted = false;
}

/* Adds every range of a DIE. Returns whether it has any. */
static bool range_index_add_die(struct range_index *index, Dwarf_Die *die, uint32_t value)
{
    Dwarf_Addr base, start, end;
    bool any = false;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0; any = true)
        range_index_add(index, start, end, value);
    return any;
}

/* Searches go backwards, so the preferred one of equals comes last. */
static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->value < b->value) - (a->value > b->value);
}

static void sort_ranges(struct range_index *index)
{
    g_array_sort(index->ranges, compare_ranges);
    uint64_t reach = 0;
    for (guint i = 0; i < index->ranges->len; i++) {
        struct range *range = &g_array_index(index->ranges, struct range, i);
        range->reach = reach = MAX(reach, range->end);
    }
    index->sorted = true;
}

/* Gives the value of the range that holds `address` and starts last; of ranges that start
 * together, the lowest value. The first call after an addition sorts. */
static bool range_index_find(struct range_index *index, uint64_t address, uint32_t *value)
{
    if (!index->sorted)
        sort_ranges(index);
    const struct range *ranges = (const struct range *)index->ranges->data;
    size_t low = 0, high = index->ranges->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    while (low > 0 && ranges[--low].reach > address) {
        if (ranges[low].end > address) {
            *value = ranges[low].value;
            return true;
        }
    }
    return false;
}

struct unit {
    Dwarf_Die die;             /* has the line table; with split DWARF, the skeleton */
    struct range_index *index; /* of `functions`; NULL until first used */
    GArray *functions;         /* Dwarf_Die */
    bool searched_types;       /* `functions` includes those nested in types and functions */
};

struct debug_info {
    Dwarf *dwarf;
    struct located supplement;
    Dwarf *supplement_dwarf;
    GArray *units;
    struct range_index *index; /* of `units` */
    GHashTable *names;         /* a linkage name's or a declaration's address -> function name */
    GHashTable *paths;         /* the address of a line table's file name -> absolute path */
    GStringChunk *strings;
};

/* Left to itself, libdw would open the supplementary file without checking its build id. */
static bool attach_supplement(struct debug_info *info, const char *path, struct locator *locator)
{
    const char *name;
    const void *id;
    ssize_t id_bytes = dwelf_dwarf_gnu_debugaltlink(info->dwarf, &name, &id);
    if (id_bytes <= 0)
        return id_bytes == 0;
    g_autofree char *build_id = build_id_text(id, id_bytes);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *place = *name == '/' ? g_strdup(name) : g_build_filename(folder, name, NULL);
    info->supplement = locator_find(locator, place, build_id);
    if (info->supplement.file == NULL)
        return false;
    info->supplement_dwarf = dwarf_begin_elf(info->supplement.file->elf, DWARF_C_READ, NULL);
    dwarf_setalt(info->dwarf, info->supplement_dwarf);
    return info->supplement_dwarf != NULL;
}

static void index_units(struct debug_info *info)
{
    struct unit unit = {0};
    uint8_t type;
    Dwarf_CU *at = NULL;
    while (dwarf_get_units(info->dwarf, at, &at, NULL, &type, &unit.die, NULL) == 0) {
        if ((type == DW_UT_compile || type == DW_UT_skeleton) &&
            range_index_add_die(info->index, &unit.die, info->units->len))
            g_array_append_val(info->units, unit);
    }
}

static void clear_unit(void *data)
{
    struct unit *unit = data;
    g_clear_pointer(&unit->index, range_index_free);
    g_clear_pointer(&unit->functions, g_array_unref);
}

struct debug_info *debug_info_new(const struct elf_file *file, struct locator *locator,
                                  GStringChunk *strings)
{
    struct debug_info *info = g_new0(struct debug_info, 1);
    info->units = g_array_new(false, false, sizeof(struct unit));
    g_array_set_clear_func(info->units, clear_unit);
    info->index = range_index_new();
    info->names = g_hash_table_new(NULL, NULL);
    info->paths = g_hash_table_new(NULL, NULL);
    info->strings = strings;
    info->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    if (info->dwarf == NULL || !attach_supplement(info, file->path, locator)) {
        debug_info_free(info);
        return NULL;
    }
    index_units(info);
    return info;
}

void debug_info_free(struct debug_info *info)
{
    if (info == NULL)
        return;
    g_array_unref(info->units);
    range_index_free(info->index);
    g_hash_table_unref(info->names);
    g_hash_table_unref(info->paths);
    dwarf_end(info->dwarf);
    dwarf_end(info->supplement_dwarf);
    located_clear(&info->supplement);
    g_free(info);
}

static bool may_hold_functions(int tag, bool in_types)
{
    if (tag == DW_TAG_namespace || tag == DW_TAG_module)
        return true;
    return in_types && (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block ||
                        tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
                        tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type);
}

static void index_scope(struct unit *unit, Dwarf_Die *scope, int depth)
{
    Dwarf_Die child;
    if (depth > MAX_NESTING || dwarf_child(scope, &child) != 0)
        return;
    do {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_subprogram &&
            range_index_add_die(unit->index, &child, unit->functions->len))
            g_array_append_val(unit->functions, child);
        if (may_hold_functions(tag, unit->searched_types))
            index_scope(unit, &child, depth + 1);
    } while (dwarf_siblingof(&child, &child) == 0);
}

static void index_functions(struct unit *unit)
{
    clear_unit(unit);
    unit->index = range_index_new();
    unit->functions = g_array_new(false, false, sizeof(Dwarf_Die));
    Dwarf_Die split = {0};
    dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    index_scope(unit, split.addr != NULL ? &split : &unit->die, 0);
}

/* Most of a unit is types, and they hold code only for lambdas and local classes. */
static Dwarf_Die *find_function(struct unit *unit, uint64_t address)
{
    uint32_t position;
    if (unit->index == NULL)
        index_functions(unit);
    while (!range_index_find(unit->index, address, &position)) {
        if (unit->searched_types)
            return NULL;
        unit->searched_types = true;
        index_functions(unit);
    }
    return &g_array_index(unit->functions, Dwarf_Die, position);
}

/* Finds the call that is inlined directly into `scope` at `address`. */
static bool find_inlined(Dwarf_Die *scope, uint64_t address, Dwarf_Die *found, int depth)
{
    Dwarf_Die child;
    if (depth > MAX_NESTING || dwarf_child(scope, &child) != 0)
        return false;
    do {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&child, address) == 1) {
            *found = child;
            return true;
        }
        /* A block may lack ranges of its own and still hold calls. */
        if (tag == DW_TAG_lexical_block && find_inlined(&child, address, found, depth + 1))
            return true;
    } while (dwarf_siblingof(&child, &child) == 0);
    return false;
}

static void name_frame(struct debug_info *info, Dwarf_Die *die, struct symbol_frame *frame)
{
    Dwarf_Die declaration = die_declaration(*die);
    frame->symbol = die_linkage_name(die);
    void *key = frame->symbol != NULL ? (void *)frame->symbol : declaration.addr;
    frame->function = g_hash_table_lookup(info->names, key);
    if (frame->function != NULL)
        return;
    g_autofree char *name =
        frame->symbol != NULL ? name_demangle(frame->symbol) : die_qualified_name(&declaration);
    if (name == NULL || *name == '\0')
        return;
    frame->function = g_string_chunk_insert_const(info->strings, name);
    g_hash_table_insert(info->names, key, (void *)frame->function);
}

static const char *full_path(struct debug_info *info, struct unit *unit, const char *file)
{
    if (file == NULL)
        return NULL;
    char *known = g_hash_table_lookup(info->paths, file);
    if (known != NULL)
        return known;
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
    bool has_folder = folder != NULL && *folder == '/';
    g_autofree char *path = *file == '/' || has_folder
                                ? g_canonicalize_filename(file, has_folder ? folder : "/")
                                : g_strdup(file);
    known = g_string_chunk_insert_const(info->strings, path);
    g_hash_table_insert(info->paths, (void *)file, known);
    return known;
}

static void place_at_call(struct debug_info *info, struct unit *unit, Dwarf_Die *call,
                          struct symbol_frame *caller)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &number) == 0)
        caller->line = (unsigned)number;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &number) == 0 &&
        dwarf_getsrcfiles(&unit->die, &files, NULL) == 0)
        caller->file = full_path(info, unit, dwarf_filesrc(files, number, NULL, NULL));
}

static void place_at_address(struct debug_info *info, struct unit *unit, uint64_t address,
                             struct symbol_frame *frame)
{
    Dwarf_Line *line = dwarf_getsrc_die(&unit->die, address);
    int number;
    if (line == NULL || dwarf_lineno(line, &number) != 0)
        return;
    frame->file = full_path(info, unit, dwarf_linesrc(line, NULL, NULL));
    frame->line = (unsigned)number;
}

void debug_info_frames(struct debug_info *info, uint64_t address, GArray *frames)
{
    uint32_t position;
    if (!range_index_find(info->index, address, &position))
        return;
    struct unit *unit = &g_array_index(info->units, struct unit, position);
    const Dwarf_Die *function = find_function(unit, address);
    struct symbol_frame frame = {0};
    if (function != NULL) {
        Dwarf_Die scope = *function, call;
        name_frame(info, &scope, &frame);
        while (frames->len < MAX_NESTING && find_inlined(&scope, address, &call, 0)) {
            place_at_call(info, unit, &call, &frame);
            g_array_prepend_val(frames, frame);
            frame = (struct symbol_frame){.inlined = true};
            scope = call;
            name_frame(info, &scope, &frame);
        }
    }
    place_at_address(info, unit, address, &frame);
    g_array_prepend_val(frames, frame);
}
