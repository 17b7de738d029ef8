#include "analyzer/report/tables.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/diagnosis/site_names.h"
#include "analyzer/query/stack.h"
#include "common/base/table.h"

enum cell_kind { SIZE, COUNT, NUMBER, ADDRESS, WORD };

struct column {
    const char *heading, *key;
    enum cell_kind kind;
    bool optional; /* left out where every row has 0 or nothing */
};

enum { MOST_COLUMNS = 7, FEWEST_COLUMNS = 5, CELL_WIDTH = 10, NARROWEST_NAME = 28 };

/* The first column names the row: its call site, or the field `name_key`. */
struct section {
    const char *key, *name_key;
    struct column columns[MOST_COLUMNS + 1];
};

/* clang-format off */
static const struct section failures = {"failures", NULL, {
    {"call", "call", WORD, false},
    {"size", "size_bytes", SIZE, false},
    {"times", "count", COUNT, false},
    {"cause", "cause", WORD, false},
}};
static const struct section sites = {"sites", NULL, {
    {"live", "live_bytes", SIZE, false},
    {"in RAM", "resident_bytes", SIZE, true},
    {"blocks", "live_blocks", COUNT, false},
    {"pinned", "pinned_bytes", SIZE, true},
    {"unfreed", "leaked_bytes", SIZE, true},
    {"allocated", "allocated_bytes", SIZE, false},
    {"calls", "allocations", COUNT, false},
}};
static const struct section classes = {"block_classes", "name", {
    {"live", "bytes", SIZE, false},
    {"blocks", "blocks", COUNT, false},
    {"pinned", "pinned_bytes", SIZE, true},
}};
static const struct section holders = {"holders", "name", {
    {"kind", "kind", WORD, false},
    {"live", "bytes", SIZE, false},
    {"blocks", "blocks", COUNT, false},
}};
static const struct section mappings = {"mappings", NULL, {
    {"count", "segments", COUNT, false},
    {"reserved", "bytes", SIZE, false},
    {"committed", "committed_bytes", SIZE, false},
    {"recommitted", "recommitted_bytes", SIZE, true},
    {"reused", "reused_bytes", SIZE, true},
    {"purged", "purged_bytes", SIZE, true},
    {"refilled", "refilled_bytes", SIZE, true},
}};
static const struct section largest_mappings = {"largest_mappings", NULL, {
    {"address", "address", ADDRESS, false},
    {"size", "size_bytes", SIZE, false},
    {"in RAM", "resident_bytes", SIZE, false},
}};
static const struct section commits = {"commits", NULL, {
    {"calls", "calls", COUNT, false},
    {"committed", "committed_bytes", SIZE, false},
    {"decommitted", "decommitted_bytes", SIZE, true},
}};
static const struct section pools = {"pools", "name", {
    {"capacity", "capacity_bytes", SIZE, false},
    {"used", "used_bytes", SIZE, false},
    {"segments", "segments", COUNT, false},
    {"fresh", "fresh", COUNT, false},
    {"reused", "reused", COUNT, false},
}};
static const struct section pool_leaks = {"pool_leaks", NULL, {
    {"pool", "name", WORD, false},
    {"kind", "kind", WORD, false},
    {"count", "count", COUNT, false},
    {"size", "bytes", SIZE, false},
}};
static const struct section pool_misuse = {"pool_misuse", NULL, {
    {"pool", "name", WORD, false},
    {"kind", "kind", WORD, false},
    {"count", "count", COUNT, false},
}};
static const struct section processes = {"other_processes", "title", {
    {"--process", "process_id", NUMBER, false},
    {"pid", "pid", NUMBER, false},
    {"peak resident", "peak_resident_bytes", SIZE, false},
    {"PSS", "peak_pss_bytes", SIZE, true},
    {"copied", "copied_bytes", SIZE, true},
    {"failures", "failures", COUNT, true},
}};
/* clang-format on */

/* "function < caller (file:line)", with as much as fits in `room`. The caller is that of the site's
 * only stack, or stands in for a name that is missing. */
static char *site_label(const json_t *process, const json_t *site, size_t room)
{
    const json_t *frames = json_object_get(site, "frames");
    const char *function = field_text(site, "function"), *caller = named_caller(frames);
    g_autofree char *brief = brief_function(function), *brief_caller = brief_function(caller);
    g_autofree char *location = frame_location(json_array_get(frames, 0));
    bool by_allocator = json_object_get(site, "segments") != NULL &&
                        field_int(site, "allocator_segments") * 2 > field_int(site, "segments");
    const char *script = field_text(site, "script_name");
    GString *label = g_string_new(script != NULL ? script : brief);

    /* The brk heap serves every caller, not only the one that first grew it. */
    if (by_allocator && field_int(site, "is_brk"))
        return g_string_free(g_string_assign(label, "the brk heap"), FALSE);
    if (site_predates_attaching(process, site))
        return g_string_free(g_string_assign(label, "(before attaching)"), FALSE);
    if (by_allocator)
        g_string_prepend(label, "heap for ");
    if (script != NULL)
        return g_string_free(label, FALSE);

    if (caller != NULL &&
        (json_integer_value(json_object_get(site, "stacks")) <= 1 || is_address(function))) {
        const char *offset = strstr(brief, "+0x");
        const char *suffix = offset != NULL && strstr(brief, ".so") ? strstr(brief, ".so") : offset;
        if (suffix != NULL && label->len + strlen(brief_caller) + 3 > room)
            g_string_truncate(label, label->len - strlen(suffix));
        if (label->len + MIN(strlen(brief_caller), 12) + 3 <= room)
            g_string_append_printf(label, " < %s", brief_caller);
    }
    if (field_known(json_array_get(frames, 0), "line") && label->len + strlen(location) + 3 <= room)
        g_string_append_printf(label, " (%s)", location);
    return g_string_free(label, FALSE);
}

/* A site's resident bytes are news only where much of what it asked for is untouched. */
static bool has_news(const struct column *column, const json_t *row)
{
    int64_t value = field_int(row, column->key);

    if (!g_str_equal(column->key, "resident_bytes"))
        return value != 0;
    return field_known(row, column->key) && field_int(row, "live_bytes") > 2 * value + MIB;
}

static bool is_shown(const struct column *column, const json_t *rows)
{
    FOR_EACH_ITEM (row, rows) {
        if (!column->optional || has_news(column, row))
            return true;
    }
    return false;
}

static void add_cell(Table *table, const struct column *column, const json_t *row)
{
    char number[24];

    g_snprintf(number, sizeof number, column->kind == ADDRESS ? "0x%" PRIx64 : "%" PRId64,
               field_int(row, column->key));
    if (column->kind == SIZE)
        table_cell(table, field_size(row, column->key).text);
    else if (column->kind == COUNT)
        table_cell(table, field_count(row, column->key).text);
    else
        table_cell(table, column->kind != WORD ? number : field_text(row, column->key));
}

static void append_section(GString *out, const json_t *report, const struct section *section,
                           const char *title, size_t width)
{
    const json_t *rows = json_object_get(report, section->key);
    const struct column *shown[MOST_COLUMNS];
    char alignment[MOST_COLUMNS + 2] = "s";
    size_t count = 0;

    if (json_array_size(rows) == 0)
        return;
    for (const struct column *column = section->columns; column->key != NULL; column++) {
        if (is_shown(column, rows)) {
            shown[count++] = column;
            alignment[count] = column->kind == WORD ? 's' : 'r';
        }
    }
    /* On a narrow terminal, names matter more than the last columns. */
    while (count > FEWEST_COLUMNS && count * CELL_WIDTH + NARROWEST_NAME > width)
        alignment[count--] = '\0';
    size_t room = width > count * CELL_WIDTH + 2 ? width - count * CELL_WIDTH - 2 : 0;
    g_autoptr(Table) table = table_new(alignment);
    table_start_heading(table);
    table_cell(table, title);
    for (size_t i = 0; i < count; i++)
        table_cell(table, shown[i]->heading);
    FOR_EACH_ITEM (row, rows) {
        g_autofree char *name = section->name_key != NULL
                                    ? g_strdup(field_text(row, section->name_key))
                                    : site_label(json_object_get(report, "process"), row, room);
        g_autofree char *indented = g_strconcat("  ", name, NULL);
        table_cell(table, indented);
        for (size_t i = 0; i < count; i++)
            add_cell(table, shown[i], row);
    }
    table_append(table, g_string_append_c(out, '\n'), 0, width);
}

/* "Pools", or "Pools (6 of 40)" where rows are left out. */
static char *counted_title(const char *title, const json_t *report, const char *key, int64_t total)
{
    size_t shown = json_array_size(json_object_get(report, key));
    return (int64_t)shown < total
               ? g_strdup_printf("%s (%zu of %s)", title, shown, human_count(total).text)
               : g_strdup(title);
}

void append_site_tables(GString *out, const json_t *report, size_t columns)
{
    const json_t *totals = json_object_get(report, "totals"),
                 *process = json_object_get(report, "process");
    g_autofree char *failures_title =
        counted_title("Failed calls", report, failures.key, field_int(totals, "failures"));
    g_autofree char *pools_title =
        counted_title("Pools", report, pools.key, field_int(totals, "pools"));
    g_autofree char *processes_title =
        counted_title("Other processes", report, processes.key, field_int(totals, "processes") - 1);
    g_autofree char *sites_title = g_strdup_printf(
        "Top sites%s (%s unfreed)", field_int(process, "sample_rate") > 1 ? ", estimated" : "",
        field_size(totals, "leaked_bytes").text);

    append_section(out, report, &largest_mappings, "Largest mappings with no blocks", columns);
    if (json_object_get(report, "holders") != NULL) {
        append_section(out, report, &classes, "Blocks by type and size", columns);
        append_section(out, report, &holders, "Held by", columns);
        return;
    }
    append_section(out, report, &failures, failures_title, columns);
    append_section(out, report, &sites, sites_title, columns);
    append_section(out, report, &classes, "Before attaching, by type and size", columns);
    append_section(out, report, &mappings, "Mappings over the run", columns);
    append_section(out, report, &commits, "Commits inside reservations", columns);
    append_section(out, report, &pools, pools_title, columns);
    append_section(out, report, &pool_leaks, "Never destroyed or returned", columns);
    append_section(out, report, &pool_misuse, "Pool misuse", columns);
    append_section(out, report, &processes, processes_title, columns);
}
