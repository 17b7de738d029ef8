#include "analyzer/gate/baseline.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/gate/json_line.h"
#include "analyzer/gate/text_file.h"
#include "common/base/error.h"
#include "common/base/output.h"

#define FORMAT "fragtrace-baseline"
#define REMEDY "; correct it, or write the baseline again with --update"

/* No address space is larger, and sums of such figures stay far from overflow. */
#define MAX_FIGURE (INT64_C(1) << 52)

enum { FORMAT_VERSION = 1 };

static const struct {
    const char *list, *bytes;
    const char *count; /* NULL where none is kept */
} keys[SITE_KINDS] = {
    [SITE_LEAK] = {"leaks", "bytes", "blocks"},
    [SITE_MAPPING] = {"unreleased_mappings", "bytes", "mappings"},
    [SITE_GROWTH] = {"growth", "bytes_per_mark", NULL},
};

/* The part of the file being read, for errors. */
struct place {
    const char *path, *text;
    const char *key;
    int index; /* in that key's array, or -1 */
};

static bool fail_at(const struct place *place, const char *key, const char *cause, GError **error)
{
    int line = json_line_of(place->text, place->index >= 0 ? place->key : key, place->index);
    return fail(error, "%s:%d: \"%s\" %s" REMEDY, place->path, line, key, cause);
}

static bool add_figure(const struct place *place, const json_t *object, const char *key,
                       int64_t *sum, GError **error)
{
    const json_t *value = json_object_get(object, key);
    double number = json_number_value(value);
    if (value == NULL)
        return fail_at(place, key, "is missing", error);
    if (!json_is_number(value) || number < 0 || number > (double)(MAX_FIGURE - *sum) ||
        number != (double)(int64_t)number)
        return fail_at(place, key, "must be a whole number from 0 to 2^52, without quotes", error);
    *sum += (int64_t)number;
    return true;
}

static bool read_site(struct profile *profile, enum site_kind kind, const struct place *place,
                      const json_t *entry, GError **error)
{
    const json_t *stack = json_object_get(entry, "stack");
    if (!json_is_object(entry))
        return fail_at(place, place->key, "must hold only objects", error);
    g_autoptr(GPtrArray) identity = g_ptr_array_new();
    for (size_t i = 0; json_is_string(json_array_get(stack, i)); i++)
        g_ptr_array_add(identity,
                        (void *)g_intern_string(json_string_value(json_array_get(stack, i))));
    if (!json_is_array(stack) || identity->len != json_array_size(stack))
        return fail_at(place, "stack", "must be an array of function names", error);

    struct site *site = profile_site(profile, kind, g_steal_pointer(&identity));
    return add_figure(place, entry, keys[kind].bytes, &site->bytes, error) &&
           (keys[kind].count == NULL ||
            add_figure(place, entry, keys[kind].count, &site->count, error));
}

static bool read_sites(struct profile *profile, enum site_kind kind, struct place place,
                       const json_t *root, GError **error)
{
    place.key = keys[kind].list;
    const json_t *list = json_object_get(root, place.key);
    if (!json_is_array(list))
        return fail_at(&place, place.key, list ? "must be an array" : "is missing", error);
    int64_t total_bytes = 0;
    for (place.index = 0; (size_t)place.index < json_array_size(list); place.index++) {
        const json_t *entry = json_array_get(list, place.index);
        if (!read_site(profile, kind, &place, entry, error) ||
            !add_figure(&place, entry, keys[kind].bytes, &total_bytes, error))
            return false;
    }
    return true;
}

static bool refuse_newer(const struct place *place, const json_t *root, GError **error)
{
    double version = json_number_value(json_object_get(root, "format_version"));
    return version <= FORMAT_VERSION ||
           fail(error,
                "%s:%d: this baseline has format version %g, and this fragtrace reads up to "
                "version %d; upgrade fragtrace",
                place->path, json_line_of(place->text, "format_version", -1), version,
                FORMAT_VERSION);
}

static bool read_profile(struct profile *profile, const struct place *place, const json_t *root,
                         GError **error)
{
    int64_t version = 0;
    if (g_strcmp0(json_string_value(json_object_get(root, "format")), FORMAT) != 0)
        return fail(error,
                    "%s:1: this is no baseline, as it lacks \"format\": \"" FORMAT "\"; "
                    "check the path",
                    place->path);
    if (!refuse_newer(place, root, error) ||
        !add_figure(place, root, "format_version", &version, error))
        return false;
    if (version == 0)
        return fail_at(place, "format_version", "must be 1 or more", error);
    if (!json_is_boolean(json_object_get(root, "debug_info")))
        return fail_at(place, "debug_info", "must be true or false", error);
    profile->debug_info = json_is_true(json_object_get(root, "debug_info"));
    for (int kind = 0; kind < SITE_KINDS; kind++) {
        if (!read_sites(profile, kind, *place, root, error))
            return false;
    }
    return add_figure(place, root, "peak_live_bytes", &profile->peak_live_bytes, error) &&
           add_figure(place, root, "failed_allocations", &profile->failed_allocations, error);
}

static bool is_blank(const char *text)
{
    return text[strspn(text, " \t\n")] == '\0';
}

struct profile *baseline_read(const char *path, GError **error)
{
    g_autofree char *text = text_file_read(path, "baseline", error);
    if (text == NULL)
        return NULL;
    json_error_t status;
    g_autoptr(json_t) root = json_loads(text, JSON_REJECT_DUPLICATES, &status);
    if (root == NULL) {
        const char *cause = strstr(text, "\n<<<<<<<") ? "an unresolved merge conflict"
                            : is_blank(text)          ? "the file is empty"
                                                      : status.text;
        fail(error, "%s:%d: invalid JSON: %s" REMEDY, path, MAX(status.line, 1), cause);
        return NULL;
    }
    g_autoptr(Profile) profile = profile_new();
    struct place place = {.path = path, .text = text, .index = -1};
    return read_profile(profile, &place, root, error) ? g_steal_pointer(&profile) : NULL;
}

bool baseline_may_replace(const char *path, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return true;
    g_autofree char *text = text_file_read(path, "baseline", error);
    if (text == NULL)
        return false;
    if (!is_blank(text) && strstr(text, "\"" FORMAT "\"") == NULL)
        return fail(error, "will not overwrite %s, which is not a baseline; choose another name",
                    path);
    g_autoptr(json_t) root = json_loads(text, 0, NULL);
    return refuse_newer(&(struct place){.path = path, .text = text}, root, error);
}

static void append_site(GString *out, enum site_kind kind, const struct site *site)
{
    g_autoptr(json_t) stack = json_array();
    for (guint i = 0; i < site->identity->len; i++)
        json_array_append_new(stack, json_text(site->identity->pdata[i]));
    g_autoptr(json_t) entry = json_pack("{sI}", keys[kind].bytes, (json_int_t)site->bytes);
    if (keys[kind].count != NULL)
        json_object_set_new(entry, keys[kind].count, json_integer(site->count));
    json_object_set(entry, "stack", stack);
    g_autofree char *line = json_to_text(entry, 0);
    g_string_append(out, line);
}

static void append_sites(GString *out, const struct profile *profile, enum site_kind kind)
{
    g_autoptr(GPtrArray) sites = profile_sites(profile, kind);
    bool empty = true;
    g_string_append_printf(out, ",\n  \"%s\": [", keys[kind].list);
    for (guint i = 0; i < sites->len; i++) {
        const struct site *site = sites->pdata[i];
        if (site->bytes == 0)
            continue;
        g_string_append(out, empty ? "\n    " : ",\n    ");
        append_site(out, kind, site);
        empty = false;
    }
    g_string_append(out, empty ? "]" : "\n  ]");
}

bool baseline_write(const struct profile *profile, const char *path, const char *input_path,
                    GError **error)
{
    g_autoptr(GString) out = g_string_new(NULL);
    g_string_printf(out,
                    "{\n  \"format\": \"" FORMAT "\",\n  \"format_version\": %d,\n"
                    "  \"debug_info\": %s,\n  \"peak_live_bytes\": %" PRId64 ",\n"
                    "  \"failed_allocations\": %" PRId64,
                    FORMAT_VERSION, profile->debug_info ? "true" : "false",
                    profile->peak_live_bytes, profile->failed_allocations);
    for (int kind = 0; kind < SITE_KINDS; kind++)
        append_sites(out, profile, kind);
    g_string_append(out, "\n}\n");
    return output_write(path, input_path, out->str, out->len, error);
}
