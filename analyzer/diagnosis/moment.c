#include "analyzer/diagnosis/moment.h"

#include <inttypes.h>

#include "analyzer/diagnosis/ranking.h"
#include "analyzer/diagnosis/sites.h"
#include "analyzer/query/selection.h"
#include "common/base/error.h"
#include "common/model/sample.h"

#define PARAMETERS(life, snapshot_id, number, rows) \
    BIND(bind_int(":snapshot", snapshot_id), bind_int(":process", (life)->process_id), \
         bind_int(":n", number), bind_text(":rows", rows), RANKING_PARAMETERS)

/* No sum of a few figures overflows, whatever a damaged trace holds. */
#define LARGEST_FIGURE (INT64_C(1) << 52)

sqlite3_stmt *life_prepare(const struct life *life, const char *sql, int64_t snapshot_id,
                           int64_t number, const char *rows)
{
    return statement_prepare(life->db, sql, PARAMETERS(life, snapshot_id, number, rows),
                             life->error);
}

static bool step_figures(sqlite3_stmt *rows, void *figures, size_t size_bytes, GError **error)
{
    if (!statement_step(rows, error))
        return false;
    if ((size_t)sqlite3_column_count(rows) * sizeof(int64_t) != size_bytes)
        fail_internally("the columns of '%s' do not fit their structure", sqlite3_sql(rows));
    for (int i = 0; i < sqlite3_column_count(rows); i++)
        ((int64_t *)figures)[i] =
            CLAMP(sqlite3_column_int64(rows, i), -LARGEST_FIGURE, LARGEST_FIGURE);
    return true;
}

static GArray *all_figures(const struct life *life, const char *sql, guint size_bytes)
{
    g_autoptr(sqlite3_stmt) rows = life_prepare(life, sql, 0, 0, NULL);
    g_autofree void *row = g_malloc(size_bytes);
    GArray *all = g_array_new(FALSE, FALSE, size_bytes);

    while (step_figures(rows, row, size_bytes, life->error))
        g_array_append_vals(all, row, 1);
    return all;
}

struct life *life_new(sqlite3 *db, int64_t process_id, GError **error)
{
    struct life *life = g_new(struct life, 1);

    *life = (struct life){.db = db, .error = error, .process_id = process_id};
    life->process = query_row(db, SQL("report/process"), PARAMETERS(life, 0, 0, NULL), error);
    life->course = (struct course){
        all_figures(life, SQL("evidence/course_sample"), sizeof(struct course_sample)),
        all_figures(life, SQL("evidence/course_snapshot"), sizeof(struct course_snapshot)),
        peak_snapshot(db, process_id, error)};
    life->reader = stack_reader_new(db, error);
    life->sites = sites_new(life);
    return life;
}

void life_free(void *data)
{
    struct life *life = data;

    g_free(life->growth);
    sites_free(life->sites);
    stack_reader_free(life->reader);
    g_array_unref(life->course.samples);
    g_array_unref(life->course.snapshots);
    json_decref(life->process);
    g_free(life);
}

void moment_load(struct moment *moment, struct life *life, int64_t snapshot_id)
{
    *moment = (struct moment){
        .life = life,
        .error = life->error,
        .snapshot_id = snapshot_id,
        .known = known_of(life->db, life->process_id, snapshot_id, life->error),
        .process = life->process,
    };
    moment->snapshot = moment_row(moment, SQL("report/snapshot"), 0);
    moment->code_files = moment_rows(moment, SQL("report/code_files"), 0);
    moment->runtime = runtime_in_files(moment->code_files);
    if (moment->snapshot == NULL && snapshot_id != 0)
        fail(life->error, "there is no snapshot %" PRId64, snapshot_id);
}

void moment_clear(struct moment *moment)
{
    json_decref(moment->snapshot);
    json_decref(moment->code_files);
}

json_t *moment_rows(const struct moment *moment, const char *sql, int64_t number)
{
    return query_rows(moment->life->db, sql,
                      PARAMETERS(moment->life, moment->snapshot_id, number, NULL), moment->error);
}

json_t *moment_row(const struct moment *moment, const char *sql, int64_t number)
{
    return query_row(moment->life->db, sql,
                     PARAMETERS(moment->life, moment->snapshot_id, number, NULL), moment->error);
}

void moment_figures(const struct moment *moment, const char *sql, int64_t number, void *figures,
                    size_t size_bytes)
{
    g_autoptr(sqlite3_stmt) row =
        life_prepare(moment->life, sql, moment->snapshot_id, number, NULL);

    memset(figures, 0, size_bytes);
    step_figures(row, figures, size_bytes, moment->error);
}

int64_t moment_error_of(const struct moment *moment, int64_t bytes)
{
    return (int64_t)sample_error(field_int(moment->process, "sample_rate"),
                                 field_int(moment->process, "page_bytes"), MAX(bytes, 0));
}
