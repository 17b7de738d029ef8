/* What changed between two snapshots, of one run or of two: the JSON object that `diff --json`
 * prints. docs/commands/diff.md lists its keys. */
#ifndef ANALYZER_DIFF_DIFF_H
#define ANALYZER_DIFF_DIFF_H

#include "analyzer/query/query.h"

enum side { SIDE_OLD, SIDE_NEW, SIDES };

struct diff_input {
    const char *path;
    sqlite3 *db;
    int64_t snapshot_id;
};

/* A new object, or NULL. */
json_t *difference_between(const struct diff_input inputs[SIDES], GError **error);

/* Appends it as tables for a terminal, with the first `most` rows of each list. */
void difference_render(GString *out, const json_t *difference, size_t most);

#endif
