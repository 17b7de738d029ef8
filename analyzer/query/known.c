#include "analyzer/query/known.h"

unsigned known_of(sqlite3 *db, int64_t process_id, int64_t snapshot_id, GError **error)
{
    g_autoptr(sqlite3_stmt) row = statement_prepare(
        db, SQL("selection/known"),
        BIND(bind_int(":process", process_id), bind_int(":snapshot", snapshot_id)), error);
    int count = statement_step(row, error) ? sqlite3_column_count(row) : 0;
    unsigned known = 0;

    for (int bit = 0; bit < count; bit++)
        known |= (unsigned)(sqlite3_column_int(row, bit) != 0) << bit;
    return known;
}
