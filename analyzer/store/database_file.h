/* Database files: writing one from a trace, and opening one after checking what it is. */
#ifndef ANALYZER_STORE_DATABASE_FILE_H
#define ANALYZER_STORE_DATABASE_FILE_H

#include "analyzer/store/store.h"
#include "common/trace/file.h"

/* All or nothing. It replaces only an empty file or a database to which nothing was added. */
bool database_write(const char *path, struct trace_file *file, const struct store_options *options,
                    GError **error);

/* Read-only. Refuses one that is damaged, has a newer format or lacks `detail`. */
sqlite3 *database_open(const char *path, enum store_detail detail, GError **error);

/* Loads into a database with no name, which is gone once it is closed. Read-only from then on. */
sqlite3 *database_load_temporary(struct trace_file *file, const struct store_options *options,
                                 GError **error);

#endif
