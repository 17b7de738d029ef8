/* The database's tables and views, from schema/, and its format version. */
#ifndef ANALYZER_STORE_SCHEMA_H
#define ANALYZER_STORE_SCHEMA_H

#include <sqlite3.h>
#include <stdint.h>

/* PRAGMA user_version. It rises with a release in which a table or a view changes. */
enum { DATABASE_VERSION = 3 };

/* Creates them all in an empty database. Returns a SQLite result code. */
int schema_create(sqlite3 *db);
/* Tells this schema from any other, even of the same version. */
uint32_t schema_checksum(void);

/* Makes a database of any earlier schema answer as a current one, without changing its file.
 * Temporary views stand in for the tables that it lacks, which are empty, and for those that lack
 * columns, which are NULL; the current views lie on top. Returns a SQLite result code. */
int schema_overlay(sqlite3 *db);

#endif
