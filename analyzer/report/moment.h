/* One snapshot of one process: the figures that the verdict and the report start from. */
#ifndef ANALYZER_REPORT_MOMENT_H
#define ANALYZER_REPORT_MOMENT_H

#include "analyzer/query/query.h"

struct moment {
    sqlite3 *db;
    GError **error; /* of every query made through this moment; check it once, at the end */
    int64_t snapshot_id, process_id;
    int64_t resident_bytes;
    json_t *snapshot, *process; /* their rows in the views */
    json_t *ledger;             /* bytes by category */
    json_t *code_files;
};

/* A `snapshot_id` of 0 stands for a recording that has none: every figure is unknown. `error` must
 * not be NULL. The moment must be cleared whether or not this succeeds. */
bool moment_load(struct moment *moment, sqlite3 *db, int64_t snapshot_id, GError **error);
void moment_clear(struct moment *moment);
typedef struct moment Moment;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Moment, moment_clear)

/* As in query.h. The query may name :snapshot, :process, and :n for `number`. */
json_t *moment_rows(const struct moment *moment, const char *sql, int64_t number);
json_t *moment_row(const struct moment *moment, const char *sql, int64_t number);

/* A category of the ledger; 0 where it has no row. */
int64_t moment_bytes(const struct moment *moment, const char *category);

/* Whether this is the last snapshot of a program that finished by itself. */
bool moment_is_exit(const struct moment *moment);

/* Whether it is known which pages of heaps are resident. If not, they count as `other`. */
bool moment_has_pages(const struct moment *moment);

/* The free bytes of heaps beyond the most that blocks ever needed there at once; 0 unless the
 * whole history is known. */
int64_t moment_unneeded_bytes(const struct moment *moment);

/* Whether it has mapped code from a file whose name matches a regular expression. */
bool moment_has_file(const struct moment *moment, const char *pattern);

/* A language runtime that takes memory from the kernel and places objects in it unseen. */
struct runtime {
    const char *name;
    bool collected;     /* it has a garbage-collected heap */
    const char *advice; /* how to see inside */
};

/* The runtime that the process has mapped, or NULL. */
const struct runtime *moment_runtime(const struct moment *moment);

#endif
