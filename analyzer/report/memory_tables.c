#include "analyzer/report/tables.h"

#include "common/base/table.h"

enum { BAR_WIDTH = 20 };

static void append_totals(GString *out, const json_t *report, size_t columns)
{
    static const struct {
        const char *heading, *key;
        const char *only_with; /* a figure that must be large for this one to be shown */
    } figures[] = {
        {"virtual", "virtual_bytes", NULL},
        {"reserved", "reserved_bytes", NULL},
        {"private", "private_bytes", NULL},
        {"resident", "resident_bytes", NULL},
        {"live", "live_bytes", NULL},
        {"largest free region", "largest_free_bytes", NULL},
        {"swapped", "swap_bytes", "swap_bytes"},
        {"huge pages", "huge_page_bytes", "huge_page_bytes"},
        {"lazily freed", "lazy_free_bytes", "lazy_free_bytes"},
        {"cgroup", "cgroup_bytes", "cgroup_limit_bytes"},
        {"its limit", "cgroup_limit_bytes", "cgroup_limit_bytes"},
    };
    const json_t *snapshot = json_object_get(report, "snapshot");
    size_t shown[G_N_ELEMENTS(figures)], count = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        if (figures[i].only_with == NULL || field_int(snapshot, figures[i].only_with) >= MIB)
            shown[count++] = i;
    }
    g_autofree char *alignment = g_strnfill(count, 'l');
    g_autoptr(Table) table = table_new(alignment);
    table_start_heading(table);
    for (size_t i = 0; i < count; i++)
        table_cell(table, figures[shown[i]].heading);
    for (size_t i = 0; i < count; i++)
        table_cell(table, field_size(snapshot, figures[shown[i]].key).text);
    table_append(table, g_string_append_c(out, '\n'), 0, columns);
}

static const char *category_meaning(const char *category)
{
    static const char *const meanings[][2] = {
        {"live", "blocks in use"},
        {"padding", "rounding and headers"},
        {"pinned", "free, on pages with a live block"},
        {"releasable", "free pages in heaps"},
        {"cached", "free, but held in threads' caches"},
        {"mapped", "the program's own mappings"},
        {"static", "modules' writable data"},
        {"stack", "threads' stacks"},
        {"file", "code and mapped files"},
        {"shared", "shared memory"},
        {"other", "allocator tables and the rest"},
        {"unknown", "heap whose contents could not be seen"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(meanings); i++) {
        if (g_str_equal(meanings[i][0], category))
            return meanings[i][1];
    }
    return "";
}

static void add_ledger_row(Table *table, const char *name, int64_t bytes, int64_t whole,
                           const char *meaning)
{
    double share = (double)bytes / (double)whole;
    g_autofree char *percent = g_strdup_printf("%.0f%%", 100 * share);
    g_autofree char *bar = g_strnfill((size_t)(CLAMP(share, 0, 1) * BAR_WIDTH + 0.5), '#');

    g_autofree char *indented = g_strconcat("  ", name, NULL);

    table_row(table, indented, human_size(bytes).text, percent, bar, meaning);
}

/* Categories come largest first. Those under 2% share a row. */
static void append_ledger(GString *out, const json_t *report, size_t columns)
{
    const json_t *snapshot = json_object_get(report, "snapshot");
    json_t *ledger = json_object_get(report, "ledger"), *value;
    int64_t whole = field_int(snapshot, "resident_bytes"), rest_bytes = 0;
    int64_t top_bytes = field_int(snapshot, "arena_top_bytes");
    g_autoptr(Table) table = table_new("lrrls");

    const char *category;

    if (whole <= 0)
        return;
    table_heading(table, "Resident bytes", "", "", "", "");
    json_object_foreach (ledger, category, value) {
        int64_t bytes = json_integer_value(value);
        if (bytes >= whole / 50) {
            const json_t *errors = json_object_get(report, "ledger_errors");
            g_autofree char *meaning =
                json_object_get(errors, category) == NULL
                    ? g_strdup(category_meaning(category))
                    : g_strdup_printf("+-%s; %s", field_size(errors, category).text,
                                      category_meaning(category));
            add_ledger_row(table, category, bytes, whole, meaning);
            if (g_str_equal(category, "releasable") && top_bytes >= MIB)
                add_ledger_row(table, "  arena top", top_bytes, whole,
                               "the part that malloc_trim skips");
        } else {
            rest_bytes += bytes;
        }
    }
    if (rest_bytes > 0)
        add_ledger_row(table, "the rest", rest_bytes, whole, "");
    table_append(table, g_string_append_c(out, '\n'), 0, columns);
}

static const struct {
    const char *heading;
    int64_t below_bytes;
} buckets[] = {
    {"<256B", 256},     {"<4K", 4 * KIB}, {"<64K", 64 * KIB},  {"<1M", MIB},
    {"<16M", 16 * MIB}, {"<1G", GIB},     {"more", INT64_MAX},
};

static void add_hole_row(Table *table, const json_t *holes, const char *scope, const char *name)
{
    int64_t counts[G_N_ELEMENTS(buckets)] = {0}, bytes = 0, largest_bytes = 0;

    FOR_EACH_ITEM (row, holes) {
        size_t bucket = 0;
        if (!field_is(row, "scope", scope))
            continue;
        while (bucket + 1 < G_N_ELEMENTS(buckets) &&
               field_int(row, "min_bytes") >= buckets[bucket].below_bytes)
            bucket++;
        counts[bucket] += field_int(row, "holes");
        bytes += field_int(row, "bytes");
        largest_bytes = MAX(largest_bytes, field_int(row, "largest_bytes"));
    }
    if (bytes == 0)
        return;
    table_cell(table, name);
    for (size_t bucket = 0; bucket < G_N_ELEMENTS(buckets); bucket++)
        table_cell(table, counts[bucket] > 0 ? human_count(counts[bucket]).text : ".");
    table_cell(table, human_size(bytes).text);
    table_cell(table, human_size(largest_bytes).text);
}

static void append_holes(GString *out, const json_t *report, size_t columns)
{
    const json_t *holes = json_object_get(report, "holes");
    g_autoptr(Table) table = table_new("lrrrrrrrrr");

    if (json_array_size(holes) == 0)
        return;
    table_start_heading(table);
    table_cell(table, "Holes by size");
    for (size_t bucket = 0; bucket < G_N_ELEMENTS(buckets); bucket++)
        table_cell(table, buckets[bucket].heading);
    table_cell(table, "total");
    table_cell(table, "largest");
    add_hole_row(table, holes, "heap", "  heaps");
    add_hole_row(table, holes, "reservation", "  reservations");
    add_hole_row(table, holes, "address_space", "  address space");
    table_append(table, g_string_append_c(out, '\n'), 0, columns);
}

void append_memory_tables(GString *out, const json_t *report, size_t columns)
{
    append_totals(out, report, columns);
    append_ledger(out, report, columns);
    append_holes(out, report, columns);
}
