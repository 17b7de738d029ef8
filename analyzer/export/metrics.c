#include "analyzer/export/formats.h"

#include "analyzer/export/openmetrics.h"
#include "common/base/text.h"

/* Each query has snapshot ?1 and process ?2. Its first column is the value, and the others are
 * labels. A NULL value is unknown and gives no sample. */
#define SNAPSHOT(column) "SELECT " column " FROM snapshots WHERE snapshot_id = ?1"
#define PROCESS(column) "SELECT " column " FROM processes WHERE process_id = ?2"
#define HOLES(column) \
    "SELECT sum(" column "), scope FROM hole_sizes WHERE snapshot_id = ?1 GROUP BY scope"
#define POOLS(column) \
    "SELECT sum(" column "), name AS pool FROM pools WHERE snapshot_id = ?1 GROUP BY name"
/* Every label value is a time series to store, so the functions beyond 50 share one. */
#define FUNCTIONS(column, view_and_filter) \
    "SELECT sum(value), iif(place <= 50, name, '[other]') AS function FROM (" \
    "SELECT sum(" column ") AS value, coalesce(function, '[no call stack]') AS name," \
    " row_number() OVER (ORDER BY sum(" column ") DESC, function) AS place" \
    " FROM " view_and_filter " GROUP BY name HAVING value > 0) GROUP BY 2 ORDER BY 1 DESC, 2"

/* A name that `top` also writes has the same help there, or node_exporter would drop one file. */
static const struct family {
    const char *name, *help, *sql;
} families[] = {
    {"fragtrace_complete", "1 if no event of the process is missing.", PROCESS("complete")},
    {"fragtrace_virtual_bytes", "Everything mapped.", SNAPSHOT("virtual_bytes")},
    {"fragtrace_reserved_bytes", "Mapped without access.", SNAPSHOT("reserved_bytes")},
    {"fragtrace_private_bytes", "Private and writable.", SNAPSHOT("private_bytes")},
    {"fragtrace_resident_bytes", "In RAM.", SNAPSHOT("resident_bytes")},
    {"fragtrace_live_bytes", "Requested by blocks not yet freed.", SNAPSHOT("live_bytes")},
    {"fragtrace_live_blocks", "Blocks not yet freed.", SNAPSHOT("live_blocks")},
    {"fragtrace_largest_free_bytes", "The largest mmap that would find room.",
     SNAPSHOT("largest_free_bytes")},
    {"fragtrace_largest_heap_hole_bytes", "The largest free range inside a heap.",
     SNAPSHOT("largest_heap_hole_bytes")},
    {"fragtrace_peak_resident_bytes", "The most in RAM during the run.",
     PROCESS("peak_resident_bytes")},
    {"fragtrace_peak_live_bytes", "The most live during the run.", PROCESS("peak_live_bytes")},
    {"fragtrace_run_allocations", "Blocks allocated during the run.", PROCESS("allocations")},
    {"fragtrace_run_allocated_bytes", "Requested during the run.", PROCESS("allocated_bytes")},
    {"fragtrace_leaked_bytes", "Not freed when the process ended.",
     PROCESS("(SELECT coalesce(sum(bytes), 0) FROM leaks WHERE process_id = ?2)") " AND "
                                                                                  "blocks_visible"},
    {"fragtrace_failures", "Allocations and mappings that failed during the run, by cause.",
     "SELECT sum(count), cause FROM failures WHERE process_id = ?2 GROUP BY cause"},
    {"fragtrace_ledger_bytes", "Resident bytes by category.",
     "SELECT bytes, category FROM ledger WHERE snapshot_id = ?1"},
    {"fragtrace_holes", "Free ranges, by scope.", HOLES("holes")},
    {"fragtrace_hole_bytes", "The length of free ranges, by scope.", HOLES("bytes")},
    {"fragtrace_site_live_bytes", "Live bytes by the function that allocated them.",
     FUNCTIONS("live_bytes", "site_usage WHERE snapshot_id = ?1")},
    {"fragtrace_site_pinned_bytes", "Free bytes that a function's blocks keep resident.",
     FUNCTIONS("pinned_bytes", "pinned WHERE snapshot_id = ?1")},
    {"fragtrace_site_leaked_bytes", "Leaked bytes by the function that allocated them.",
     FUNCTIONS("bytes", "leaks WHERE process_id = ?2")},
    {"fragtrace_pool_capacity_bytes", "What a pool holds.", POOLS("capacity_bytes")},
    {"fragtrace_pool_used_bytes", "What a pool has handed out.", POOLS("used_bytes")},
};

static void append_sample(GString *out, const char *name, const char *program, sqlite3_stmt *row)
{
    bool labelled = sqlite3_column_count(row) > 1;
    g_autofree char *value = text_to_utf8(labelled ? (char *)sqlite3_column_text(row, 1) : NULL);
    const char *labels[] = {"program", program, labelled ? sqlite3_column_name(row, 1) : NULL,
                            value, NULL};

    openmetrics_sample(out, name, labels, sqlite3_column_int64(row, 0));
}

static void append_family(GString *out, const struct family *family, const struct profile *profile,
                          const char *program, GError **error)
{
    g_autoptr(sqlite3_stmt) rows = statement_prepare(
        profile->db, family->sql,
        BIND(bind_int("?1", profile->snapshot_id), bind_int("?2", profile->process_id)), error);

    for (size_t start = out->len; statement_step(rows, error);) {
        if (sqlite3_column_type(rows, 0) == SQLITE_NULL)
            continue;
        if (out->len == start)
            openmetrics_gauge(out, family->name, family->help);
        append_sample(out, family->name, program, rows);
    }
}

GString *export_metrics(const struct profile *profile, GError **error)
{
    g_autoptr(GString) out = g_string_new(NULL);
    g_autoptr(json_t) process = query_row(
        profile->db,
        "SELECT coalesce(executable, command, '') AS path FROM processes WHERE process_id = ?1",
        BIND(bind_int("?1", profile->process_id)), error);

    /* The label is the program, not its pid, so that successive runs form one series. */
    g_autofree char *program = g_path_get_basename(process ? field_text(process, "path") : "");
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
        append_family(out, &families[i], profile, program, error);
    openmetrics_end(out);
    return *error == NULL ? g_steal_pointer(&out) : NULL;
}
