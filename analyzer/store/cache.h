/* Keeps the databases of recently read traces in $XDG_CACHE_HOME/fragtrace.
 *
 * An entry is keyed by the trace's content, this executable and the symbol options, and is used
 * only while the same symbol files are found. The folder is private and bounded; the entries used
 * longest ago go first. Any number of commands may share it, and it may be deleted at any time.
 */
#ifndef ANALYZER_STORE_CACHE_H
#define ANALYZER_STORE_CACHE_H

#include "analyzer/store/store.h"
#include "common/trace/file.h"

/* The trace's database, loaded if need be. NULL if the cache cannot be used. */
sqlite3 *cache_open(struct trace_file *file, const struct store_options *options);

#endif
