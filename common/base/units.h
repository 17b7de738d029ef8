/* Sizes, times and counts as people read and type them. */
#ifndef COMMON_BASE_UNITS_H
#define COMMON_BASE_UNITS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define KIB (INT64_C(1) << 10)
#define MIB (INT64_C(1) << 20)
#define GIB (INT64_C(1) << 30)
#define NS_PER_SECOND INT64_C(1000000000)

/* Returned by value, so that `human_size(n).text` can be an argument. That pointer lasts only to
 * the end of the statement. */
struct human {
    char text[32];
};

struct human human_size(int64_t bytes);        /* "512 B", "1.50 MiB", "-195 MiB" */
struct human human_size_change(int64_t bytes); /* the same, with "+" before a rise */
struct human human_time(int64_t ns);           /* "12 ms", "1.25 s", "3 min 20 s" */
struct human human_count(int64_t count);       /* "1,234,567" */

/* "" for 1, else "s". */
const char *plural(int64_t count);

/* Each reads the whole of `text`, refuses what is negative or too large, and on failure says which
 * forms it accepts.
 *   size   4096, 64M, 64MiB, 64 MB, 1.5g: every unit is a power of 1024
 *   time   250ms, 12.5s, 2m, 1h, 1h30m; a bare number is seconds
 *   count  1000, 1,000, 1_000 */
bool parse_size(const char *text, int64_t *bytes, GError **error);
bool parse_time(const char *text, int64_t *ns, GError **error);
bool parse_count(const char *text, int64_t *count, GError **error);

#endif
