#include "preload/recorder/serve/script_stacks.h"

#include "preload/wire/records.h"

enum { RECENT_BITS = 12 };

/* Maps two numbers to a third. A running script asks for the same few again and again. */
struct pair_map {
    GHashTable *all;
    struct recent {
        uint64_t key;
        uint32_t value;
    } recent[1 << RECENT_BITS];
};

struct script_stacks {
    struct writer *writer;
    GHashTable *symbols;      /* by name */
    GHashTable *place_ids;    /* a trace_script_frame's bytes to its index in `places` */
    GArray *places;           /* struct trace_script_frame, without `parent` and `is_entry` */
    struct pair_map frames;   /* by parent, and by place with `is_entry` */
    struct pair_map combined; /* by native stack and script frame */
};

static guint hash_pair(const void *key)
{
    return (guint)(GPOINTER_TO_SIZE(key) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

/* The value is 0 if the pair is new; the caller then gives it one with pair_map_set. */
static inline struct recent *pair_map_find(struct pair_map *map, uint32_t first, uint32_t second)
{
    uint64_t key = (uint64_t)first << 32 | second;
    struct recent *entry = &map->recent[hash_pair(GSIZE_TO_POINTER(key)) >> (32 - RECENT_BITS)];
    if (G_UNLIKELY(entry->key != key))
        *entry = (struct recent){
            key, GPOINTER_TO_UINT(g_hash_table_lookup(map->all, GSIZE_TO_POINTER(key)))};
    return entry;
}

static void pair_map_set(struct pair_map *map, struct recent *entry, uint32_t value)
{
    entry->value = value;
    if (value != 0)
        g_hash_table_insert(map->all, GSIZE_TO_POINTER(entry->key), GUINT_TO_POINTER(value));
}

struct script_stacks *script_stacks_new(struct writer *writer)
{
    struct script_stacks *stacks = g_new0(struct script_stacks, 1);
    stacks->writer = writer;
    stacks->symbols = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    stacks->place_ids =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    stacks->places =
        g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct trace_script_frame)), 1);
    stacks->frames.all = g_hash_table_new(hash_pair, NULL);
    stacks->combined.all = g_hash_table_new(hash_pair, NULL);
    return stacks;
}

void script_stacks_free(struct script_stacks *stacks)
{
    g_hash_table_unref(stacks->combined.all);
    g_hash_table_unref(stacks->frames.all);
    g_array_unref(stacks->places);
    g_hash_table_unref(stacks->place_ids);
    g_hash_table_unref(stacks->symbols);
    g_free(stacks);
}

static uint32_t intern_name(struct script_stacks *stacks, const char *name)
{
    uint32_t symbol = GPOINTER_TO_UINT(g_hash_table_lookup(stacks->symbols, name));
    if (symbol == 0 && (symbol = writer_symbol(stacks->writer, name)) != 0)
        g_hash_table_insert(stacks->symbols, g_strdup(name), GUINT_TO_POINTER(symbol));
    return symbol;
}

static uint32_t intern_place(struct script_stacks *stacks, const struct trace_script_frame *place)
{
    g_autoptr(GBytes) key = g_bytes_new(place, sizeof *place);
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(stacks->place_ids, key));
    if (id == 0 && stacks->places->len <= TRACE_MAX_SCRIPT_FRAMES) {
        id = stacks->places->len;
        g_array_append_vals(stacks->places, place, 1);
        g_hash_table_insert(stacks->place_ids, g_bytes_ref(key), GUINT_TO_POINTER(id));
    }
    return id;
}

static bool define_place(struct script_stacks *stacks, struct script_path *path, const void *body,
                         size_t size)
{
    const size_t header_bytes = offsetof(struct ring_script_place, names);
    const struct ring_script_place *given = body;
    if (size < header_bytes || given->name_bytes > size - header_bytes || given->slot == 0 ||
        given->slot >= SCRIPT_SLOTS || given->language == TRACE_LANGUAGE_NONE ||
        given->language > TRACE_LAST_LANGUAGE)
        return false;
    const char *function = (const char *)body + header_bytes, *end = function + given->name_bytes;
    const char *file = function + strnlen(function, given->name_bytes) + 1;
    if (file >= end || end[-1] != '\0')
        return false;
    struct trace_script_frame place = {.language = given->language, .line = given->line};
    place.function = intern_name(stacks, function);
    place.file = intern_name(stacks, file);
    path->places[given->slot] = intern_place(stacks, &place);
    return true;
}

static bool keep_frames(struct script_path *path, uint64_t depth)
{
    if (depth > path->depth)
        return false;
    path->depth = (uint32_t)depth;
    path->innermost = depth > 0 ? path->frames[depth - 1] : 0;
    return true;
}

/* Past the trace's limit a frame is 0, and so is every frame inside it. */
static bool add_frame(struct script_stacks *stacks, struct script_path *path, uint64_t argument)
{
    uint32_t depth = path->depth;
    if (depth == TRACE_MAX_SCRIPT_DEPTH)
        return false;
    uint32_t place = path->places[(argument >> SCRIPT_SLOT_SHIFT) % SCRIPT_SLOTS];
    uint32_t is_entry = argument >> SCRIPT_ENTRY_SHIFT & 1;
    struct recent *known = pair_map_find(&stacks->frames, path->innermost, place << 1 | is_entry);
    if (G_UNLIKELY(known->value == 0)) {
        struct trace_script_frame frame =
            g_array_index(stacks->places, struct trace_script_frame, place);
        frame.parent = path->innermost;
        frame.is_entry = is_entry;
        pair_map_set(&stacks->frames, known, writer_script_frame(stacks->writer, &frame));
    }
    path->innermost = path->frames[path->depth++] =
        depth == 0 || path->innermost != 0 ? known->value : 0;
    return true;
}

bool script_path_apply(struct script_stacks *stacks, struct script_path *path, uint64_t first,
                       const void *body, size_t size)
{
    uint64_t argument = first >> RING_TAG_BITS;
    if ((uint8_t)first == RING_SCRIPT_PLACE)
        return define_place(stacks, path, body, size);
    return keep_frames(path, argument >> SCRIPT_DEPTH_SHIFT) &&
           ((uint8_t)first == RING_SCRIPT_RETURN || add_frame(stacks, path, argument));
}

uint32_t script_stacks_pair(struct script_stacks *stacks, uint32_t native, uint32_t script_frame)
{
    struct recent *known = pair_map_find(&stacks->combined, native, script_frame);
    if (G_UNLIKELY(known->value == 0))
        pair_map_set(&stacks->combined, known,
                     writer_script_stack(stacks->writer, native, script_frame));
    return known->value != 0 ? known->value : native;
}
