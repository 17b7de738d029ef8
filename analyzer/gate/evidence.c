#include "analyzer/gate/evidence.h"

#include "analyzer/gate/measure.h"

#define PROCESS "'pid ' || pid || ' (' || substr(coalesce(command, ''), 1, 60) || ')'"

enum { MAX_SENTENCES = 10 };

static void say_rows(sqlite3 *db, json_t *result, const char *list, const char *sql, GError **error)
{
    g_autoptr(sqlite3_stmt) row = statement_prepare(db, sql, NULL, error);
    int count = 0;
    while (statement_step(row, error)) {
        if (++count <= MAX_SENTENCES)
            result_say(result, list, "%s", (const char *)sqlite3_column_text(row, 0));
    }
    if (count > MAX_SENTENCES)
        result_say(result, list, "and %d more of that kind", count - MAX_SENTENCES);
}

bool evidence_is_whole(sqlite3 *db, json_t *result, GError **error)
{
    static const char *const reasons[] = {
        "SELECT 'the trace is incomplete: ' || coalesce(damage, 'it is damaged') FROM recording"
        " WHERE NOT intact",
        "SELECT DISTINCT text FROM notes WHERE kind IN ('untraced_root', 'lost_events')",
        "SELECT " PROCESS " || CASE WHEN inspected THEN ' was inspected, not traced; use record'"
        " WHEN ended_by = 'running' THEN ' is incomplete: it was still running; let it end first'"
        " WHEN ended_by = 'limit' THEN ' is incomplete: recording stopped at a limit; raise it'"
        " ELSE ' is incomplete: some of its events are missing; record it again' END"
        " FROM processes WHERE NOT complete OR inspected OR ended_by IN ('running', 'limit')",
        "SELECT " PROCESS " || ' has an allocator of its own in its executable, which hides its"
        " blocks; link the allocator as a shared library' FROM " JUDGED_PROCESSES
        " WHERE NOT blocks_visible AND NOT inspected",
    };
    const json_t *said = json_object_get(result, "cannot_tell");
    for (size_t i = 0; i < G_N_ELEMENTS(reasons); i++)
        say_rows(db, result, "cannot_tell", reasons[i], error);
    if (json_array_size(said) == 0)
        say_rows(db, result, "cannot_tell",
                 "SELECT 'no program was traced to its end' WHERE NOT EXISTS " JUDGED_PROCESSES,
                 error);
    say_rows(db, result, "warnings",
             "SELECT DISTINCT text FROM notes WHERE kind NOT IN ('untraced_root', 'lost_events')",
             error);
    return json_array_size(said) == 0;
}

void evidence_warn_of_symbols(sqlite3 *db, json_t *result, GError **error)
{
    say_rows(db, result, "warnings",
             "SELECT CASE symbols"
             " WHEN 'symbols' THEN path || ' has no debug information'"
             " WHEN 'exported' THEN path || ' has no symbols and no debug information'"
             " ELSE 'no symbols or debug information were found for the recorded build of ' || path"
             " END || ', so sites may not match; totals are still compared. Build with -g, or name"
             " its debug file''s folder with --debug-dir' FROM (" EXECUTABLES_WITHOUT_DEBUG_INFO
             ")",
             error);
}

void evidence_warn_of_status(sqlite3 *db, json_t *result, GError **error)
{
    say_rows(db, result, "warnings",
             "SELECT " PROCESS " || ' ended with status ' || exit_status || ', so it may not have"
             " done all its work' FROM " JUDGED_PROCESSES
             " WHERE exit_status != 0 AND pid = (SELECT root_pid FROM recording)",
             error);
}
