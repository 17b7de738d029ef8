#include "analyzer/gate/baseline.h"

#include <string.h>

#include "analyzer/gate/text_file.h"
#include "common/base/error.h"
#include "common/base/output.h"

enum { BASELINE_VERSION = 2 };

/* Smaller sites cannot explain a peak, and would change many lines at each update. */
enum { PEAK_SITE_PERCENT = 1 };

#define FORMAT "fragtrace-baseline"
#define REMEDY "; correct it, or write the baseline again with --update"

/* No address space is larger, and sums of such figures stay far from overflow. */
#define MAX_FIGURE (INT64_C(1) << 52)

/* The keys of a site's figures; `count` is NULL where none is kept. */
static const struct {
    const char *bytes, *count;
} keys[SITE_KINDS] = {{"bytes", "blocks"},
                      {"bytes", "blocks"},
                      {"bytes", "mappings"},
                      {"bytes_per_mark", NULL},
                      {"bytes", NULL}};

static const char *const total_keys[] = {"peak_live_bytes", "failed_allocations"};

static bool add_figure(const json_t *object, const char *key, int64_t *sum, GError **error)
{
    const json_t *value = json_object_get(object, key);
    double number = json_number_value(value);
    if (value == NULL)
        return fail(error, "\"%s\" is missing" REMEDY, key);
    if (!json_is_number(value) || number < 0 || number > (double)(MAX_FIGURE - *sum) ||
        number != (double)(int64_t)number)
        return fail(error, "\"%s\" must be a whole number from 0 to 2^52, without quotes" REMEDY,
                    key);
    *sum += (int64_t)number;
    return true;
}

static bool read_site(GTree *sites, enum site_kind kind, const json_t *entry, GError **error)
{
    const json_t *stack = json_object_get(entry, "stack");
    GPtrArray *names = g_ptr_array_new();
    for (const char *name; (name = json_string_value(json_array_get(stack, names->len))) != NULL;)
        g_ptr_array_add(names, (void *)g_intern_string(name));
    struct site *site = identity_map_entry(sites, names, sizeof *site);
    if (!json_is_array(stack) || site->identity->len != json_array_size(stack))
        return fail(error, "\"stack\" must be an array of function names" REMEDY);
    return add_figure(entry, keys[kind].bytes, &site->bytes, error) &&
           (keys[kind].count == NULL || add_figure(entry, keys[kind].count, &site->count, error));
}

static bool read_sites(GTree *sites, enum site_kind kind, const json_t *root, GError **error)
{
    const json_t *list = json_object_get(root, site_kind_names[kind]);
    int64_t total_bytes = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!read_site(sites, kind, json_array_get(list, i), error) ||
            !add_figure(json_array_get(list, i), keys[kind].bytes, &total_bytes, error)) {
            g_prefix_error(error, "entry %zu of \"%s\": ", i + 1, site_kind_names[kind]);
            return false;
        }
    }
    return json_is_array(list) || (list == NULL && kind == SITE_PEAK) ||
           fail(error, "\"%s\" must be an array" REMEDY, site_kind_names[kind]);
}

static bool refuse_newer(const char *path, const json_t *root, GError **error)
{
    double version = json_number_value(json_object_get(root, "format_version"));
    return version <= BASELINE_VERSION ||
           fail(error,
                "%s: \"format_version\" is %g, and this fragtrace reads baselines up to "
                "version %d; upgrade fragtrace",
                path, version, BASELINE_VERSION);
}

static bool read_footprint(struct footprint *footprint, json_t *root, GError **error)
{
    if (g_strcmp0(json_string_value(json_object_get(root, "format")), FORMAT) != 0)
        return fail(error,
                    "this is no baseline, as it lacks \"format\": \"" FORMAT "\"; check the path");
    int64_t version = 0;
    if (!add_figure(root, "format_version", &version, error) || version == 0)
        return fail(error, "\"format_version\" must be 1 or more" REMEDY);
    if (!json_is_boolean(json_object_get(root, "debug_info")))
        return fail(error, "\"debug_info\" must be true or false" REMEDY);
    footprint->debug_info = field_int(root, "debug_info");
    footprint->totals = json_incref(root);
    for (size_t i = 0; i < G_N_ELEMENTS(total_keys); i++)
        add_figure(root, total_keys[i], &(int64_t){0}, error);
    footprint->with_objects = json_is_true(json_object_get(root, "objects"));
    footprint->scanned =
        version > 1 && !json_is_null(json_object_get(root, site_kind_names[SITE_LOST]));
    for (int kind = footprint->scanned ? SITE_LOST : SITE_LEAK; kind < SITE_KINDS && !*error;
         kind++)
        read_sites(footprint->sites[kind], kind, root, error);
    return *error == NULL;
}

static bool is_blank(const char *text)
{
    return text[strspn(text, " \t\n")] == '\0';
}

struct footprint *baseline_read(const char *path, GError **error)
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
    g_autoptr(Footprint) footprint = footprint_new();
    if (refuse_newer(path, root, error) && !read_footprint(footprint, root, error))
        g_prefix_error(error, "%s: ", path);
    return *error == NULL ? g_steal_pointer(&footprint) : NULL;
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
    return refuse_newer(path, root, error);
}

static char *site_line(const struct site *site, enum site_kind kind)
{
    g_autoptr(json_t) entry = json_pack("{sI}", keys[kind].bytes, (json_int_t)site->bytes);
    if (keys[kind].count != NULL)
        json_object_set_new(entry, keys[kind].count, json_integer(site->count));
    json_object_set_new(entry, "stack", identity_to_json(site->identity));
    return json_to_text(entry, 0);
}

/* A line for each site, so that a changed line in a diff names its site. */
static void append_sites(GString *out, const struct footprint *footprint, enum site_kind kind)
{
    g_autoptr(GPtrArray) sites = identity_map_values(footprint->sites[kind]);
    int written = 0;
    int64_t least_bytes = kind == SITE_PEAK ? field_int(footprint->totals, "peak_live_bytes") /
                                                  100 * PEAK_SITE_PERCENT
                                            : 0;
    bool known = kind != SITE_LOST || footprint->scanned;
    g_string_append_printf(out, ",\n  \"%s\": %s", site_kind_names[kind], known ? "[" : "null");
    for (guint i = 0; i < sites->len; i++) {
        const struct site *site = sites->pdata[i];
        g_autofree char *line = site_line(site, kind);
        if (site->bytes > least_bytes || (kind == SITE_LOST && site->count > 0))
            g_string_append_printf(out, "%s\n    %s", written++ > 0 ? "," : "", line);
    }
    g_string_append(out, written > 0 ? "\n  ]" : known ? "]" : "");
}

bool baseline_write(const struct footprint *run, const char *path, const char *input_path,
                    GError **error)
{
    g_autoptr(json_t) head =
        json_pack("{ss si sb sb}", "format", FORMAT, "format_version", BASELINE_VERSION,
                  "debug_info", run->debug_info, "objects", run->with_objects);
    for (size_t i = 0; i < G_N_ELEMENTS(total_keys); i++)
        json_object_set_new(head, total_keys[i],
                            json_integer(field_int(run->totals, total_keys[i])));
    g_autofree char *text = json_to_text(head, JSON_INDENT(2));
    g_autoptr(GString) out = g_string_new_len(text, strrchr(text, '\n') - text);
    for (int kind = 0; kind < SITE_KINDS; kind++)
        append_sites(out, run, kind);
    g_string_append(out, "\n}\n");
    return output_write(path, input_path, out->str, out->len, error);
}
