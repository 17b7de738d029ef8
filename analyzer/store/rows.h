/* Inserts rows in batches, which is several times faster than one by one.
 *
 *   rows_add(rows, "_notes", NUMBERS(process), TEXTS(kind, text));
 *
 * A row is a table's INTEGER columns and then its TEXT columns. The number UNKNOWN and the text
 * NULL are stored as NULL, other numbers saturate at 2^63 - 1, and text is made valid UTF-8.
 * After a failure nothing more is written, so one check at the end is enough.
 */
#ifndef ANALYZER_STORE_ROWS_H
#define ANALYZER_STORE_ROWS_H

#include <glib.h>
#include <sqlite3.h>

#include "common/trace/records.h"

#define NUMBERS(...) \
    (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)
#define TEXTS(...) \
    (const char *const[]){__VA_ARGS__}, sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *)
#define NO_TEXTS NULL, 0

struct rows;

struct rows *rows_new(sqlite3 *db);
void rows_free(struct rows *rows);

/* `table` must outlive `rows`, and its rows must all have the same shape. */
void rows_add(struct rows *rows, const char *table, const uint64_t *numbers, size_t number_count,
              const char *const *texts, size_t text_count);

/* Writes what is still buffered. */
void rows_flush(struct rows *rows);

/* SQLite's message for the first failure, or NULL. */
const char *rows_failure(const struct rows *rows);

/* For ids, where 0 means none. */
static inline uint64_t unless_zero(uint64_t id)
{
    return id != 0 ? id : UNKNOWN;
}

static inline uint64_t known_if(bool known, uint64_t value)
{
    return known ? value : UNKNOWN;
}

static inline const char *unless_empty(const char *text)
{
    return text != NULL && text[0] != '\0' ? text : NULL;
}

/* Blocks are grouped and joined by stack, which NULL would upset, so the empty stack has an id. */
static inline uint64_t stack_key(uint32_t stack)
{
    return stack != 0 ? stack : UINT32_MAX;
}

/* The row_id of a process's row in a table of lifetimes; see schema/tables.sql. */
static inline uint64_t lifetime_row(uint32_t process, uint64_t ordinal)
{
    return (uint64_t)process << 40 | ordinal;
}

#define LAST_ORDINAL ((UINT64_C(1) << 40) - 1)

#endif
