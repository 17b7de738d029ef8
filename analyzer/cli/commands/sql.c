/* fragtrace sql */
#include <string.h>

#include "analyzer/cli/input.h"
#include "analyzer/cli/rows.h"
#include "analyzer/query/user_sql.h"

static char *read_standard_input(GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char chunk[BUFSIZ];

    for (size_t size_bytes; (size_bytes = fread(chunk, 1, sizeof chunk, stdin)) > 0;) {
        if (memchr(chunk, '\0', size_bytes) != NULL) {
            fail(error, "the query on standard input is not text; save it as UTF-8");
            return NULL;
        }
        g_string_append_len(text, chunk, (gssize)size_bytes);
    }
    if (ferror(stdin)) {
        fail_errno(error, "cannot read the query from standard input");
        return NULL;
    }
    return g_strdup(text->str);
}

static bool check_usage(const struct arguments *arguments, GError **error)
{
    if (!g_file_test(arguments->operands[0], G_FILE_TEST_EXISTS) &&
        g_file_test(arguments->operands[1], G_FILE_TEST_IS_REGULAR))
        return fail_usage(error, "the file comes before the query: fragtrace sql %s QUERY",
                          arguments->operands[1]);
    return options_exclusive(arguments, "json", "csv", error);
}

static int run(const struct arguments *arguments, GError **error)
{
    const char *path = arguments->operands[0], *query = arguments->operands[1];
    enum row_format format = option_given(arguments, "json")  ? ROWS_JSON
                             : option_given(arguments, "csv") ? ROWS_CSV
                                                              : ROWS_TABLE;
    if (!check_usage(arguments, error))
        return STATUS_ERROR;

    g_autofree char *sql = strcmp(query, "-") == 0 ? read_standard_input(error) : g_strdup(query);
    if (sql == NULL)
        return STATUS_ERROR;
    g_autoptr(sqlite3) db = input_open(arguments, path, store_detail_for_query(sql), error);
    if (db == NULL)
        return STATUS_ERROR;
    g_autoptr(GPtrArray) statements = user_sql_prepare(db, sql, error);
    return statements != NULL && rows_print(statements, format, error) ? STATUS_OK : STATUS_ERROR;
}

const struct command sql_command = {
    .name = "sql",
    .summary = "Query a trace with SQL",
    .usage = "[--json|--csv] FILE QUERY [OPTIONS]",
    .description =
        "Runs read-only SQLite statements over the views of a trace or a loaded database, covering "
        "every process. Separate statements with semicolons. A QUERY of - is read from standard "
        "input.\n"
        "Sizes are bytes and times are nanoseconds. The main views are processes, timeline, "
        "snapshots, ledger, pinned, sites, leaks, growth, blocks, allocations, segments, regions, "
        "holes, failures, pools and frames.",
    .examples =
        (const struct example[]){
            {"fragtrace sql run.frag 'SELECT function, bytes FROM leaks ORDER BY bytes DESC LIMIT "
             "5'",
             "Show the five largest leaks"},
            {"fragtrace sql --csv run.frag 'SELECT * FROM timeline'",
             "Print the timeline for a spreadsheet"},
            {"fragtrace sql run.frag 'PRAGMA table_info(pinned)'", "List a view's columns"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            {.name = "json", .help = "Print an array of objects, one for each row"},
            {.name = "csv", .help = "Print comma-separated values, with a header line"},
            {0},
        },
    .shared_options = SHARED_SYMBOLS,
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
