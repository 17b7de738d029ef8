/* Field numbers are those of pprof's profile.proto. It needs two of protobuf's wire types. */
#include "analyzer/export/formats.h"

#include "analyzer/export/gzip.h"
#include "common/base/text.h"

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME_NS = 9,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_TYPE = 14,
};
enum { TYPE_NAME = 1, TYPE_UNIT = 2 };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES = 2 };
enum {
    MAPPING_ID = 1,
    MAPPING_LIMIT = 3,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_INLINE_FRAMES = 10,
};
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_ADDRESS = 3, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4 };

struct pprof {
    GString *out;
    GHashTable *strings;               /* text to its index */
    GHashTable *functions, *locations; /* a message without its id, to that id */
    size_t value_count;
};

static void put_varint(GString *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        g_string_append_c(out, (char)(value | 0x80));
    g_string_append_c(out, (char)value);
}

static void put_number(GString *out, unsigned field, uint64_t value)
{
    put_varint(out, field << 3 | WIRE_VARINT);
    put_varint(out, value);
}

static void put_bytes(GString *out, unsigned field, const GString *bytes)
{
    put_varint(out, field << 3 | WIRE_BYTES);
    put_varint(out, bytes->len);
    g_string_append_len(out, bytes->str, (gssize)bytes->len);
}

static uint64_t string_index(struct pprof *pprof, const char *text)
{
    void *index;

    text = text != NULL ? text : "";
    if (!g_hash_table_lookup_extended(pprof->strings, text, NULL, &index)) {
        g_autofree char *safe = text_for_terminal(text); /* pprof prints names as they are */
        g_autoptr(GString) bytes = g_string_new(safe);
        index = GUINT_TO_POINTER(g_hash_table_size(pprof->strings));
        g_hash_table_insert(pprof->strings, g_strdup(text), index);
        put_bytes(pprof->out, PROFILE_STRING, bytes);
    }
    return GPOINTER_TO_UINT(index);
}

/* The id of a function or location, which is written out when first seen. */
static uint64_t message_id(struct pprof *pprof, GHashTable *seen, unsigned field, unsigned id_field,
                           GString *message)
{
    GBytes *key = g_bytes_new(message->str, message->len);
    unsigned id = GPOINTER_TO_UINT(g_hash_table_lookup(seen, key));

    if (id == 0) {
        id = g_hash_table_size(seen) + 1;
        g_hash_table_insert(seen, g_bytes_ref(key), GUINT_TO_POINTER(id));
        put_number(message, id_field, id);
        put_bytes(pprof->out, field, message);
    }
    g_bytes_unref(key);
    return id;
}

static void put_line(struct pprof *pprof, GString *location, const struct stack_frame *frame)
{
    g_autoptr(GString) function = g_string_new(NULL), line = g_string_new(NULL);

    put_number(function, FUNCTION_NAME, string_index(pprof, frame->function));
    put_number(function, FUNCTION_FILE, string_index(pprof, frame->file));
    put_number(line, LINE_FUNCTION,
               message_id(pprof, pprof->functions, PROFILE_FUNCTION, FUNCTION_ID, function));
    put_number(line, LINE_NUMBER, frame->line);
    put_bytes(location, LOCATION_LINE, line);
}

/* A location is one return address: any inlined frames, and the frame that they lie in. */
static void put_sample(const struct sample *sample, void *data)
{
    struct pprof *pprof = data;
    g_autoptr(GString) location = g_string_new(NULL), ids = g_string_new(NULL);
    g_autoptr(GString) values = g_string_new(NULL), message = g_string_new(NULL);

    for (size_t i = 0; i < sample->depth; i++) {
        const struct stack_frame *frame = &sample->frames[i];
        put_line(pprof, location, frame);
        if (frame->inlined && i + 1 < sample->depth)
            continue;
        put_number(location, LOCATION_MAPPING, frame->module_id);
        put_number(location, LOCATION_ADDRESS, frame->module_offset);
        put_varint(ids,
                   message_id(pprof, pprof->locations, PROFILE_LOCATION, LOCATION_ID, location));
        g_string_truncate(location, 0);
    }
    for (size_t i = 0; i < pprof->value_count; i++)
        put_varint(values, sample->values[i]);
    put_bytes(message, SAMPLE_LOCATIONS, ids);
    put_bytes(message, SAMPLE_VALUES, values);
    put_bytes(pprof->out, PROFILE_SAMPLE, message);
}

/* pprof takes the first mapping for the program. Addresses are each module's own, so every mapping
 * starts at 0; saying that they have names keeps pprof from looking for the files. */
static void put_mappings(struct pprof *pprof, const struct profile *profile, GError **error)
{
    g_autoptr(json_t) modules = query_rows(profile->db, SQL("export/modules"),
                                           BIND(bind_int(":process", profile->process_id)), error);

    FOR_EACH_ITEM (module, modules) {
        g_autoptr(GString) mapping = g_string_new(NULL);
        put_number(mapping, MAPPING_ID, field_int(module, "module_id"));
        put_number(mapping, MAPPING_LIMIT, INT64_MAX);
        put_number(mapping, MAPPING_FILE, string_index(pprof, field_text(module, "path")));
        put_number(mapping, MAPPING_BUILD_ID, string_index(pprof, field_text(module, "build_id")));
        for (unsigned has = MAPPING_HAS_FUNCTIONS; has <= MAPPING_HAS_INLINE_FRAMES; has++)
            put_number(mapping, has, true);
        put_bytes(pprof->out, PROFILE_MAPPING, mapping);
    }
}

static void put_sample_type(struct pprof *pprof, const struct weight *weight)
{
    g_autoptr(GString) type = g_string_new(NULL);

    put_number(type, TYPE_NAME, string_index(pprof, weight->pprof_type));
    put_number(type, TYPE_UNIT, string_index(pprof, weight->unit));
    put_bytes(pprof->out, PROFILE_SAMPLE_TYPE, type);
}

static GHashTable *message_table_new(void)
{
    return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
}

GString *export_pprof(const struct profile *profile, GError **error)
{
    g_autoptr(GString) out = g_string_new(NULL);
    g_autoptr(GHashTable) strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) functions = message_table_new(), locations = message_table_new();
    struct pprof pprof = {out, strings, functions, locations, 0};
    const struct weight *known[WEIGHT_COUNT];

    string_index(&pprof, ""); /* the format reserves index 0 for it */
    for (size_t i = 0; i < WEIGHT_COUNT; i++) {
        if (profile_knows(profile, &weights[i], error)) {
            known[pprof.value_count++] = &weights[i];
            put_sample_type(&pprof, &weights[i]);
        }
    }
    put_number(out, PROFILE_DEFAULT_TYPE, string_index(&pprof, profile->weight->pprof_type));
    put_number(out, PROFILE_TIME_NS,
               statement_int(profile->db, SQL("export/time"),
                             BIND(bind_int(":snapshot", profile->snapshot_id)), error));
    g_autofree char *caveat = profile_caveat(profile, error);
    if (caveat != NULL)
        put_number(out, PROFILE_COMMENT, string_index(&pprof, caveat));
    put_mappings(&pprof, profile, error);
    if (!profile_visit(profile, known, pprof.value_count, put_sample, &pprof, error))
        return NULL;
    return gzip(out);
}
