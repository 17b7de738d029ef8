/* Prints the rows of a user's statements on standard output, as they come. */
#ifndef ANALYZER_CLI_ROWS_H
#define ANALYZER_CLI_ROWS_H

#include "analyzer/query/query.h"

enum row_format {
    ROWS_TABLE, /* a table for each statement, with a blank line between */
    ROWS_CSV,   /* likewise; NULL is an empty field without quotes */
    ROWS_JSON,  /* one array of every statement's rows */
};

/* `statements` comes from user_sql_prepare(). */
bool rows_print(const GPtrArray *statements, enum row_format format, GError **error);

#endif
