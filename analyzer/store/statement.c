#include "analyzer/store/statement.h"

#include "common/base/error.h"

static void fail_statement(sqlite3 *db, GError **error)
{
    fail(error, "cannot query the database: %s; load the trace again", sqlite3_errmsg(db));
}

static void bind(sqlite3_stmt *statement, int position, const struct parameter *parameter)
{
    const char *name = sqlite3_bind_parameter_name(statement, position);

    if (name == NULL)
        return;
    while (parameter != NULL && parameter->name != NULL && g_strcmp0(parameter->name, name) != 0)
        parameter++;
    if (parameter == NULL || parameter->name == NULL)
        fail_internally("no value for parameter %d of: %s", position, sqlite3_sql(statement));
    if (parameter->is_text)
        sqlite3_bind_text(statement, position, parameter->text, -1, SQLITE_TRANSIENT);
    else
        sqlite3_bind_int64(statement, position, parameter->integer);
}

sqlite3_stmt *statement_prepare(sqlite3 *db, const char *sql, const struct parameter *parameters,
                                GError **error)
{
    sqlite3_stmt *statement = NULL;

    if (error != NULL && *error != NULL)
        return NULL;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        fail_statement(db, error);
    for (int position = 1; position <= sqlite3_bind_parameter_count(statement); position++)
        bind(statement, position, parameters);
    return statement;
}

bool statement_step(sqlite3_stmt *statement, GError **error)
{
    int status = statement != NULL ? sqlite3_step(statement) : SQLITE_DONE;
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        fail_statement(sqlite3_db_handle(statement), error);
    return status == SQLITE_ROW;
}

int64_t statement_int(sqlite3 *db, const char *sql, const struct parameter *parameters,
                      GError **error)
{
    g_autoptr(sqlite3_stmt) statement = statement_prepare(db, sql, parameters, error);
    return statement_step(statement, error) ? sqlite3_column_int64(statement, 0) : 0;
}
