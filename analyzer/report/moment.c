#include "analyzer/report/moment.h"

#include <inttypes.h>

#include "common/base/error.h"

bool moment_load(struct moment *moment, sqlite3 *db, int64_t snapshot_id, GError **error)
{
    *moment = (struct moment){.db = db, .error = error, .snapshot_id = snapshot_id};
    moment->snapshot = moment_row(moment, SQL("report/snapshot"), 0);
    moment->process_id = field_int(moment->snapshot, "process_id");
    moment->resident_bytes = field_int(moment->snapshot, "resident_bytes");
    moment->process = moment_row(moment, SQL("report/process"), 0);
    moment->code_files = moment_rows(moment, SQL("report/code_files"), 0);
    moment->ledger = json_object();

    g_autoptr(json_t) rows = moment_rows(moment, SQL("report/ledger"), 0);
    size_t index;
    json_t *row;
    json_array_foreach (rows, index, row)
        json_object_set(moment->ledger, field_text(row, "category"), json_object_get(row, "bytes"));
    if (moment->process == NULL && snapshot_id != 0)
        return fail(error, "there is no snapshot %" PRId64, snapshot_id);
    return *error == NULL;
}

void moment_clear(struct moment *moment)
{
    json_decref(moment->snapshot);
    json_decref(moment->process);
    json_decref(moment->ledger);
    json_decref(moment->code_files);
}

json_t *moment_rows(const struct moment *moment, const char *sql, int64_t number)
{
    return query_rows(moment->db, sql,
                      BIND(bind_int(":snapshot", moment->snapshot_id),
                           bind_int(":process", moment->process_id), bind_int(":n", number)),
                      moment->error);
}

json_t *moment_row(const struct moment *moment, const char *sql, int64_t number)
{
    g_autoptr(json_t) rows = moment_rows(moment, sql, number);
    return json_incref(json_array_get(rows, 0));
}

int64_t moment_bytes(const struct moment *moment, const char *category)
{
    return json_integer_value(json_object_get(moment->ledger, category));
}

bool moment_is_exit(const struct moment *moment)
{
    return field_is(moment->snapshot, "kind", "end") &&
           (field_is(moment->process, "ended_by", "exit") ||
            field_is(moment->process, "ended_by", "exec"));
}

/* That column is made from page residency, and is unknown without it. */
bool moment_has_pages(const struct moment *moment)
{
    return field_known(moment->snapshot, "arena_top_bytes");
}

int64_t moment_unneeded_bytes(const struct moment *moment)
{
    g_autoptr(json_t) heaps = moment_row(moment, SQL("waste/shared_heaps"), 0);

    if (!field_known(moment->snapshot, "peak_heap_bytes") ||
        !field_is(moment->process, "coverage", "full"))
        return 0;
    return MAX(0,
               field_int(heaps, "resident_bytes") - field_int(moment->snapshot, "peak_heap_bytes"));
}

bool moment_has_file(const struct moment *moment, const char *pattern)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    size_t index;
    json_t *file;

    json_array_foreach (moment->code_files, index, file) {
        g_autofree char *name = g_path_get_basename(field_text(file, "path"));
        if (g_regex_match(regex, name, 0, NULL))
            return true;
    }
    return false;
}

static const struct {
    const char *file_pattern;
    struct runtime runtime;
} runtimes[] = {
    {"^libcoreclr\\.so$",
     {".NET", true,
      "Use dotnet-gcdump to see managed objects; DOTNET_PerfMapEnabled=3 names managed frames."}},
    {"^libjvm\\.so$",
     {"Java", true, "Use `jcmd PID GC.class_histogram` to see objects; -Xmx bounds the heap."}},
    {"^(node|nodejs|libnode\\.so.*)$",
     {"Node.js", true,
      "Use a V8 heap snapshot to see objects; --max-old-space-size bounds the heap."}},
    {"^(lib)?python[23][.0-9]*[dmt]?(\\.so.*)?$",
     {"Python", false,
      "Record again with --objects to see each object and its line: the line that mapped an arena "
      "may be innocent."}},
};

const struct runtime *moment_runtime(const struct moment *moment)
{
    for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++) {
        if (moment_has_file(moment, runtimes[i].file_pattern))
            return &runtimes[i].runtime;
    }
    return NULL;
}
