#include "analyzer/page/contents.h"

#include <inttypes.h>

#include "analyzer/diagnosis/sites.h"
#include "analyzer/page/merged_stacks.h"
#include "analyzer/page/stacks.h"
#include "analyzer/query/selection.h"
#include "analyzer/report/caveats.h"
#include "analyzer/report/next_steps.h"
#include "common/base/terminal.h"
#include "common/base/units.h"

/* The allowances add up to 9.25 MiB. */
enum {
    INDEX_BYTES = 512 * KIB,
    SUMMARY_BYTES = 3 * MIB,
    PAGES_BYTES = 2 * MIB,
    BLOCKS_BYTES = 2 * MIB,
    STACKS_BYTES = 1792 * KIB,
    PARTS_THAT_MUST_FIT = 3, /* no part may take more than this fraction of its allowance */
};

enum {
    MOST_SNAPSHOTS = 1000,
    MOST_PROCESSES = 5000,
    FULL_DETAIL_SNAPSHOTS = 24,
    FULL_DETAIL_ROWS = 2048,
    REDUCED_DETAIL_ROWS = 256,
    MOST_CELLS = 150000,
    MOST_BLOCKS = 500000,
    BLOCK_WINDOW_BYTES = 64 * KIB,
    MOST_ATTEMPTS = 12,
};

/* Work is counted in SQLite's instructions, so that one input always gives the same page. Those
 * leave out preparing queries, which is most of what a small part costs. */
enum { INSTRUCTIONS_PER_TICK = 10000, TICKS_PER_KIND = 15000, TICKS_PER_PART = 25 };

struct contents {
    sqlite3 *db;
    struct diagnosis *diagnosis;
    json_t *parts;
    GArray *stack_ids;
    int64_t allowance_bytes, left_bytes, ticks;
};

/* `choice` is a row of the query page/priorities. Each step of `coarseness` halves the detail or
 * better. Returns false if the part has more rows than the browser should draw. */
typedef bool fill_part(struct part *part, const struct contents *contents, const json_t *choice,
                       int coarseness, GError **error);

static int64_t row_limit(const json_t *choice, int coarseness)
{
    return MAX(field_int(choice, "rows") >> coarseness, 1);
}

/* `id` is that of a process or of a snapshot, whichever the queries ask for. */
static void add_queries(struct part *part, sqlite3 *db, const char *const *names, int64_t id,
                        int64_t rows, GError **error)
{
    for (; *names != NULL; names++)
        part_add_query(
            part, db, *names,
            BIND(bind_int(":process", id), bind_int(":snapshot", id), bind_int(":n", rows)), error);
}

static bool fill_process(struct part *part, const struct contents *contents, const json_t *choice,
                         int coarseness, GError **error)
{
    static const char *const queries[] = {"failures", "pool_faults", "segments", "segment_sites",
                                          "timeline", "threads",     NULL};
    int64_t id = field_int(choice, "process_id"), rows = row_limit(choice, coarseness);

    part_add_merged_stacks(part, contents->db, "sites", BIND(bind_int(":process", id)), rows,
                           error);
    add_queries(part, contents->db, queries, id, rows, error);
    return true;
}

/* The sites' functions are spelt as in every other table, so that choosing one finds its rows. */
static void show_sites(struct part *part, const struct moment *moment, const json_t *finding)
{
    FOR_EACH_ITEM (site, json_object_get(finding, "sites")) {
        const char *name =
            site_of(moment->life->sites, field_int(site, "stack_id"))->at.script_name;
        json_object_set_new(site, "function",
                            page_text(name != NULL ? name : field_text(site, "function")));
        g_array_append_vals(part->stack_ids, &(int64_t){field_int(site, "stack_id")}, 1);
    }
}

static json_t *shown_findings(struct part *part, struct diagnosis *diagnosis, const json_t *choice)
{
    const struct moment *moment = diagnosis_moment(diagnosis, field_int(choice, "snapshot_id"));
    json_t *findings = diagnosis_findings(diagnosis, moment->snapshot_id);

    FOR_EACH_ITEM (finding, findings) {
        g_autoptr(json_t) words = prediction_command(moment, field_text(choice, "file"), finding);
        g_autofree char *command = words != NULL ? command_line(words) : NULL;
        json_object_set_new(finding, "command", json_text(command));
        show_sites(part, moment, finding);
    }
    return findings;
}

/* The titles of the verdicts that the report would go on to. */
static json_t *other_moments(struct diagnosis *diagnosis, int64_t snapshot_id)
{
    g_autoptr(GArray) ids = diagnosis_other_moments(diagnosis, snapshot_id);
    json_t *others = json_array();

    for (guint i = 0; i < ids->len; i++) {
        json_int_t id = g_array_index(ids, int64_t, i);
        g_autoptr(json_t) findings = diagnosis_findings(diagnosis, id);
        json_array_append_new(others,
                              json_pack("{sI sO}", "snapshot_id", id, "title",
                                        json_object_get(json_array_get(findings, 0), "title")));
    }
    return others;
}

static bool fill_snapshot(struct part *part, const struct contents *contents, const json_t *choice,
                          int coarseness, GError **error)
{
    static const char *const queries[] = {"totals",  "ledger",        "regions",      "heaps",
                                          "pools",   "hole_sizes",    "arenas",       "lost",
                                          "holders", "block_classes", "size_classes", NULL};
    int64_t id = field_int(choice, "snapshot_id"), rows = row_limit(choice, coarseness);

    part_add_value(part, "findings", shown_findings(part, contents->diagnosis, choice));
    part_add_value(part, "other_moments",
                   field_int(choice, "rows") == FULL_DETAIL_ROWS
                       ? other_moments(contents->diagnosis, id)
                       : json_array());
    part_add_value(part, "caveats", caveats_of(diagnosis_moment(contents->diagnosis, id), NULL));
    part_add_merged_stacks(part, contents->db, "usage", BIND(bind_int(":snapshot", id)), rows,
                           error);
    add_queries(part, contents->db, queries, id, rows, error);
    return true;
}

static bool fill_pages(struct part *part, const struct contents *contents, const json_t *choice,
                       int coarseness, GError **error)
{
    int64_t id = field_int(choice, "snapshot_id");
    int64_t cell_bytes = field_int(choice, "page_bytes") << (2 * coarseness);

    part_add_value(part, "cell_bytes", json_integer(cell_bytes));
    return part_add_query(part, contents->db, "cells",
                          BIND(bind_int(":snapshot", id), bind_int(":cell", cell_bytes)),
                          error) <= MOST_CELLS &&
           part_add_query(part, contents->db, "pins",
                          BIND(bind_int(":snapshot", id), bind_int(":cell", cell_bytes)),
                          error) <= 2 * (size_t)MOST_CELLS;
}

static bool fill_blocks(struct part *part, const struct contents *contents, const json_t *choice,
                        int coarseness, GError **error)
{
    /* An odd stride does not fall into step with an allocator's power-of-two layout. */
    int64_t stride = ((field_int(choice, "live_blocks") / MOST_BLOCKS + 1) << coarseness) | 1;
    const struct parameter *parameters =
        BIND(bind_int(":snapshot", field_int(choice, "snapshot_id")),
             bind_int(":window", BLOCK_WINDOW_BYTES), bind_int(":stride", stride));

    part_add_value(part, "window_bytes", json_integer(BLOCK_WINDOW_BYTES));
    part_add_value(part, "stride", json_integer(stride));
    return part_add_query(part, contents->db, "blocks", parameters, error) <=
           2 * (size_t)MOST_BLOCKS;
}

static int count_tick(void *data)
{
    struct contents *contents = data;

    contents->ticks++;
    progress_update("writing the page", -1);
    return 0;
}

static void begin_kind(struct contents *contents, int64_t allowance_bytes)
{
    contents->allowance_bytes = contents->left_bytes = allowance_bytes;
    contents->ticks = 0;
}

static void keep(struct contents *contents, const char *name, const struct part *part)
{
    json_object_set_new(contents->parts, name, json_string_nocheck(part->packed));
    g_array_append_vals(contents->stack_ids, part->stack_ids->data, part->stack_ids->len);
}

/* Adds the part KIND-ID in the finest form that is small enough, unless it is there already.
 * False once the allowance is spent. */
static bool add_part(struct contents *contents, const char *kind, int64_t id, fill_part *fill,
                     const json_t *choice, GError **error)
{
    g_autofree char *name = g_strdup_printf("%s-%" PRId64, kind, id);

    if (json_object_get(contents->parts, name) != NULL)
        return true;
    for (int coarseness = 0; coarseness < MOST_ATTEMPTS && *error == NULL; coarseness++) {
        g_autoptr(Part) part = part_new();
        contents->ticks += TICKS_PER_PART;
        if (!fill(part, contents, choice, coarseness, error))
            continue;

        int64_t size_bytes = (int64_t)part_pack(part);
        if (size_bytes > contents->allowance_bytes / PARTS_THAT_MUST_FIT)
            continue;
        if (size_bytes > contents->left_bytes)
            return false;
        contents->left_bytes -= size_bytes;
        keep(contents, name, part);
        return true;
    }
    return false;
}

/* Shortens `choices` to the snapshots for which there was room. */
static void add_summaries(struct contents *contents, json_t *choices, GError **error)
{
    size_t index;
    json_t *choice;

    begin_kind(contents, SUMMARY_BYTES);
    json_array_foreach (choices, index, choice) {
        int rows = index < FULL_DETAIL_SNAPSHOTS ? FULL_DETAIL_ROWS : REDUCED_DETAIL_ROWS;
        json_object_set_new(choice, "rows", json_integer(rows));
        if ((contents->ticks > TICKS_PER_KIND && index >= FULL_DETAIL_SNAPSHOTS) ||
            !add_part(contents, "snapshot", field_int(choice, "snapshot_id"), fill_snapshot, choice,
                      error) ||
            !add_part(contents, "process", field_int(choice, "process_id"), fill_process, choice,
                      error))
            break;
    }
    while (json_array_size(choices) > index)
        json_array_remove(choices, json_array_size(choices) - 1);
}

static void add_details(struct contents *contents, const json_t *choices, const char *kind,
                        fill_part *fill, int64_t allowance_bytes, GError **error)
{
    begin_kind(contents, allowance_bytes);
    FOR_EACH_ITEM (choice, choices) {
        if (field_int(choice, "sample_rate") > 1)
            continue; /* the map would show the blocks that were left out as free */
        if (contents->ticks > TICKS_PER_KIND ||
            !add_part(contents, kind, field_int(choice, "snapshot_id"), fill, choice, error))
            break;
    }
}

static void add_index(struct contents *contents, const json_t *choices, GError **error)
{
    const json_t *opening = json_array_get(choices, 0);
    g_autofree char *chosen = json_to_text(choices, JSON_COMPACT);

    /* Halving ends: with one process and one snapshot, the part is tiny. */
    for (int64_t limit = MOST_PROCESSES; *error == NULL; limit /= 2) {
        g_autoptr(Part) part = part_new();
        part_add_value(part, "version", json_string(FRAGTRACE_VERSION));
        part_add_query(part, contents->db, "recording",
                       BIND(bind_int(":snapshot", field_int(opening, "snapshot_id"))), error);
        part_add_query(
            part, contents->db, "processes",
            BIND(bind_int(":process", field_int(opening, "process_id")), bind_int(":n", limit)),
            error);
        part_add_query(part, contents->db, "snapshots",
                       BIND(bind_text(":chosen", chosen), bind_int(":n", limit), PEAK_PARAMETERS),
                       error);
        part_add_query(part, contents->db, "tree",
                       BIND(bind_int(":n", MIN(limit, FULL_DETAIL_ROWS))), error);
        part_add_query(part, contents->db, "cgroup",
                       BIND(bind_int(":n", MIN(limit, FULL_DETAIL_ROWS))), error);
        part_add_query(part, contents->db, "kills", NULL, error);
        if (part_pack(part) <= INDEX_BYTES) {
            keep(contents, "index", part);
            return;
        }
    }
}

json_t *page_contents(sqlite3 *db, struct diagnosis *diagnosis, const char *path,
                      int64_t snapshot_id, GError **error)
{
    g_autoptr(json_t) parts = json_object();
    g_autoptr(GArray) stack_ids = g_array_new(FALSE, FALSE, sizeof(int64_t));
    struct contents contents = {
        .db = db, .diagnosis = diagnosis, .parts = parts, .stack_ids = stack_ids};
    g_autoptr(json_t) choices =
        query_rows(db, SQL("page/priorities"),
                   BIND(bind_int(":snapshot", snapshot_id), bind_int(":n", MOST_SNAPSHOTS),
                        bind_text(":file", path), PEAK_PARAMETERS),
                   error);

    if (choices == NULL)
        return NULL;
    sqlite3_progress_handler(db, INSTRUCTIONS_PER_TICK, count_tick, &contents);
    add_summaries(&contents, choices, error);
    add_details(&contents, choices, "pages", fill_pages, PAGES_BYTES, error);
    add_details(&contents, choices, "blocks", fill_blocks, BLOCKS_BYTES, error);
    add_index(&contents, choices, error);

    g_autoptr(Part) stacks = stacks_part(db, stack_ids, STACKS_BYTES, error);
    keep(&contents, "stacks", stacks);
    sqlite3_progress_handler(db, 0, NULL, NULL);
    progress_end();
    return *error == NULL ? json_incref(parts) : NULL;
}
