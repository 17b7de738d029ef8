/* Turns a trace into a SQLite database, and opens either kind of file for reading.
 *
 * Callers read the views in schema/views; tables whose names start with "_" are private.
 * A damaged trace still loads: recording.intact is 0 and recording.damage says why, and it is the
 * caller that warns. Every error names the file, the cause and the remedy.
 */
#ifndef ANALYZER_STORE_STORE_H
#define ANALYZER_STORE_STORE_H

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>

#include "analyzer/symbols/symbols.h"

/* How much to load. Each level includes those before it, and costs more. */
enum store_detail {
    STORE_SUMMARY,    /* every view but those below */
    STORE_PAGES,      /* pages and page_pins */
    STORE_BLOCKS,     /* blocks, and the rows of holes whose scope is "heap" */
    STORE_ALLOCATIONS /* allocations */
};

/* All zero is the default. */
struct store_options {
    enum store_detail detail;
    bool omits_object_sample; /* as if pymalloc's objects were recorded only under --objects */
    struct symbol_options symbols;
    /* If set, called often while a trace loads, with the share done, and last with exactly 1. */
    void (*progress)(double fraction, void *data);
    void *progress_data;
};

/* Opens a database, or a trace by way of the user's cache, read-only. Close it with
 * sqlite3_close(). Fails if `path` is a database that lacks the detail asked for. */
sqlite3 *store_open(const char *path, const struct store_options *options, GError **error);

/* Writes a trace's database to `output`, all or nothing, with at least STORE_BLOCKS. It replaces
 * only an empty file or another fragtrace database. */
bool store_load(const char *trace_path, const char *output, const struct store_options *options,
                GError **error);

/* The detail that the statements in `sql` read. It runs none of them, and leaves their errors for
 * the caller to meet. */
enum store_detail store_detail_for_query(const char *sql);

#endif
