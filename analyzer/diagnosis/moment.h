/* One process's life and one of its snapshots, as the database has them: where the stages that read
 * it start from. */
#ifndef ANALYZER_DIAGNOSIS_MOMENT_H
#define ANALYZER_DIAGNOSIS_MOMENT_H

#include "analyzer/diagnosis/moments.h"
#include "analyzer/diagnosis/runtimes.h"
#include "analyzer/query/known.h"
#include "analyzer/query/stack_reader.h"

struct life {
    sqlite3 *db;
    GError **error; /* of every query made through it, or through one of its moments */
    int64_t process_id;
    json_t *process; /* its row in the view */
    struct course course;
    StackReader *reader;
    struct sites *sites;   /* for sites.c */
    struct growth *growth; /* for growth.c */
};

struct life *life_new(sqlite3 *db, int64_t process_id, GError **error);
void life_free(void *life);

/* Its frames last until the next call. */
static inline struct stack life_stack(const struct life *life, int64_t stack_id)
{
    return stack_reader_read(life->reader, stack_id, life->error);
}

/* The query may name :process, :snapshot, :n for `number`, :rows, and RANKING_PARAMETERS. */
sqlite3_stmt *life_prepare(const struct life *life, const char *sql, int64_t snapshot_id,
                           int64_t number, const char *rows);

struct moment {
    struct life *life;
    GError **error;
    int64_t snapshot_id;
    unsigned known;             /* enum known */
    json_t *snapshot, *process; /* their rows in the views */
    json_t *code_files;
    const struct runtime *runtime; /* or NULL */
};

/* A `snapshot_id` of 0 stands for a recording that has none: every figure is unknown. */
void moment_load(struct moment *moment, struct life *life, int64_t snapshot_id);
void moment_clear(struct moment *moment);
typedef struct moment Moment;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Moment, moment_clear)

/* As in query.h, with the parameters of life_prepare(). */
json_t *moment_rows(const struct moment *moment, const char *sql, int64_t number);
json_t *moment_row(const struct moment *moment, const char *sql, int64_t number);

/* Fills a structure of int64_t members from the columns of such a query's first row. A NULL, and
 * the lack of a row, read as 0. */
void moment_figures(const struct moment *moment, const char *sql, int64_t number, void *figures,
                    size_t size_bytes);

/* How far off a sampled process's estimate of so many bytes may be. */
int64_t moment_error_of(const struct moment *moment, int64_t bytes);

/* Whether `inspect` read its heap, which then has blocks but no stacks and no past. */
static inline bool moment_is_walked(const struct moment *moment)
{
    return (moment->known & (KNOWN_BLOCKS | KNOWN_STACKS)) == KNOWN_BLOCKS;
}

static inline bool moment_is_sampled(const struct moment *moment)
{
    return (moment->known & (KNOWN_BLOCKS | KNOWN_EVERY_BLOCK)) == KNOWN_BLOCKS;
}

#endif
