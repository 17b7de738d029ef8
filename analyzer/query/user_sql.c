#include "analyzer/query/user_sql.h"

#include <string.h>

#include "common/base/error.h"
#include "common/base/text.h"

#define UTF8_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* An older SQLite does not say where in a statement the fault is. */
#if SQLITE_VERSION_NUMBER < 3038000
#define sqlite3_error_offset(db) (-1)
#endif

static bool is_among(const char *word, const char *const *list)
{
    g_autofree char *lower = g_ascii_strdown(word != NULL ? word : "", -1);
    return g_strv_contains(list, lower);
}

/* Many pragmas act while they are being prepared, so only known readers get that far. */
static bool pragma_only_reads(const char *name, const char *argument)
{
    static const char *const describing[] = {
        "table_info", "table_xinfo", "table_list",      "index_info",       "index_xinfo",
        "index_list", "quick_check", "integrity_check", "foreign_key_list", NULL};
    static const char *const reporting[] = {
        "application_id", "user_version",  "page_count",  "page_size",       "encoding",
        "database_list",  "function_list", "module_list", "compile_options", NULL};
    return is_among(name, describing) || (argument == NULL && is_among(name, reporting));
}

/* sqlite3_stmt_readonly() judges writes. This refuses what that lets through. */
static int authorize(void *refused, int action, const char *first, const char *second,
                     const char *database, const char *view)
{
    static const char *const unsafe_functions[] = {"load_extension", "fts3_tokenizer", NULL};

    (void)database;
    (void)view;
    if (action == SQLITE_ATTACH || action == SQLITE_DETACH ||
        (action == SQLITE_PRAGMA && !pragma_only_reads(first, second)) ||
        (action == SQLITE_FUNCTION && is_among(second, unsafe_functions))) {
        *(bool *)refused = true;
        return SQLITE_DENY;
    }
    return SQLITE_OK;
}

static void fail_read_only(GError **error)
{
    fail(error, "queries are read-only; to change a database, write one with `fragtrace load` and "
                "open it in the sqlite3 shell");
}

/* A write to a view fails to compile for other reasons before it can be judged. */
static bool starts_with_write(const char *sql)
{
    return g_regex_match_simple(
        "^(\\s|;|--.*\\n)*(alter|create|delete|drop|insert|replace|update)\\b", sql,
        G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

/* The first column of each row, ending with NULL. */
static GStrv names_from(sqlite3 *db, const char *sql, const struct parameter *parameters)
{
    g_autoptr(sqlite3_stmt) statement = statement_prepare(db, sql, parameters, NULL);
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();

    while (statement_step(statement, NULL))
        g_strv_builder_add(names, (const char *)sqlite3_column_text(statement, 0));
    return g_strv_builder_end(names);
}

static void append_names(GString *message, const char *heading, GStrv names)
{
    g_autofree char *list = g_strjoinv(", ", names);
    g_string_append_printf(message, "\n%s: ", heading);
    append_wrapped(message, list, 2, 96);
    g_string_truncate(message, message->len - 1);
}

static void append_suggestion(GString *message, const char *unknown, GStrv names)
{
    const char *dot = strrchr(unknown, '.');
    const char *nearest = closest_word(dot != NULL ? dot + 1 : unknown, (const char *const *)names);
    if (nearest != NULL)
        g_string_append_printf(message, "; did you mean '%s'?", nearest);
}

static void explain_unknown_column(sqlite3 *db, const char *sql, const char *column, GStrv views,
                                   GString *message)
{
    g_autoptr(GString) lists = g_string_new(NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    for (char **view = views; *view != NULL; view++) {
        g_autofree char *name = g_regex_escape_string(*view, -1);
        g_autofree char *pattern = g_strdup_printf("(from|join|,)\\s*\"?%s\\b", name);
        if (!g_regex_match_simple(pattern, sql, G_REGEX_CASELESS | G_REGEX_RAW, 0))
            continue;
        g_auto(GStrv) columns =
            names_from(db, SQL("user_sql/columns"), BIND(bind_text(":view", *view)));
        g_autofree char *heading = g_strconcat(*view, " has", NULL);
        append_names(lists, heading, columns);
        g_strv_builder_addv(builder, (const char **)columns);
    }
    g_auto(GStrv) candidates = g_strv_builder_end(builder);
    append_suggestion(message, column, candidates);
    g_string_append(message, lists->str);
}

static void append_position(GString *message, const char *sql, int offset)
{
    const char *fault = sql + offset, *line = fault;

    while (line > sql && line[-1] != '\n' && fault - line < 60)
        line--;
    g_autofree char *before = g_strndup(line, fault - line);
    g_autofree char *shown = text_for_terminal(before);
    g_string_append_printf(message, "\n%s%.*s\n%*s^", shown, (int)MIN(strcspn(fault, "\r\n"), 30),
                           fault, (int)text_width(shown), "");
}

static void fail_to_compile(sqlite3 *db, const char *sql, GError **error)
{
    static const char no_table[] = "no such table: ", no_column[] = "no such column: ";
    g_autofree char *cause = g_strdup(sqlite3_errmsg(db));
    int offset = sqlite3_error_offset(db);
    g_autoptr(GString) message = g_string_new(cause);
    g_auto(GStrv) views = names_from(db, SQL("user_sql/views"), NULL);

    if (g_str_has_prefix(cause, no_table)) {
        append_suggestion(message, cause + strlen(no_table), views);
        append_names(message, "the views are", views);
    } else if (g_str_has_prefix(cause, no_column)) {
        explain_unknown_column(db, sql, cause + strlen(no_column), views, message);
    } else {
        g_string_append(message, "; write it in SQLite's dialect, quoted as one argument");
        if (offset >= 0 && (size_t)offset <= strlen(sql))
            append_position(message, sql, offset);
    }
    fail(error, "bad SQL: %s", message->str);
}

/* Adds the first statement of `sql`, unless it is empty, and returns what follows it. */
static const char *prepare_next(sqlite3 *db, const char *sql, GPtrArray *statements, GError **error)
{
    g_autoptr(sqlite3_stmt) statement = NULL;
    const char *rest = NULL;
    bool refused = false;

    sqlite3_set_authorizer(db, authorize, &refused);
    int status = sqlite3_prepare_v2(db, sql, -1, &statement, &rest);
    bool writes = status == SQLITE_OK ? !sqlite3_stmt_readonly(statement)
                                      : refused || starts_with_write(sql) ||
                                            g_str_has_prefix(sqlite3_errmsg(db), "cannot modify");
    sqlite3_set_authorizer(db, NULL, NULL);
    if (writes)
        fail_read_only(error);
    else if (status != SQLITE_OK)
        fail_to_compile(db, sql, error);
    else if (sqlite3_bind_parameter_count(statement) > 0)
        fail(error, "bad SQL: nothing fills the query's parameters; write their values in place");
    else if (statement != NULL)
        g_ptr_array_add(statements, g_steal_pointer(&statement));
    return !writes && status == SQLITE_OK && statement == NULL ? rest : NULL;
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

GPtrArray *user_sql_prepare(sqlite3 *db, const char *sql, GError **error)
{
    g_autoptr(GPtrArray) statements = g_ptr_array_new_with_free_func(finalize);

    if (g_str_has_prefix(sql, UTF8_BYTE_ORDER_MARK))
        sql += strlen(UTF8_BYTE_ORDER_MARK);
    while (*sql != '\0') {
        sql = prepare_next(db, sql, statements, error);
        if (sql == NULL)
            return NULL;
    }
    if (statements->len == 0) {
        fail_usage(error, "the query is empty; try 'SELECT * FROM processes'");
        return NULL;
    }
    return g_steal_pointer(&statements);
}

bool user_sql_step(sqlite3_stmt *statement, GError **error)
{
    int status = sqlite3_step(statement);
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        fail(error, "the query failed: %s", sqlite3_errmsg(sqlite3_db_handle(statement)));
    return status == SQLITE_ROW;
}
