/* The database's tables and views, from schema/, and its format version. */
#ifndef ANALYZER_STORE_SCHEMA_H
#define ANALYZER_STORE_SCHEMA_H

#include <sqlite3.h>

/* PRAGMA user_version. A database carries its own views, so it rises only when a view that the
 * commands read is added or changed. */
enum { DATABASE_VERSION = 1 };

/* Creates them all in an empty database. Returns a SQLite result code. */
int schema_create(sqlite3 *db);

#endif
