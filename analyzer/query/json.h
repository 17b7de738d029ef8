/* What jansson lacks here: users' text as a value, fields read by name, and safe printing.
 * `g_autoptr(json_t)` drops a reference at the end of its scope. */
#ifndef ANALYZER_QUERY_JSON_H
#define ANALYZER_QUERY_JSON_H

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "common/base/units.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* json_array_foreach() where the index is not wanted. It declares `item`. */
#define FOR_EACH_ITEM(item, array) \
    for (size_t item##_index = 0, item##_once = 1; item##_once; item##_once = 0) \
        for (json_t * (item); ((item) = json_array_get(array, item##_index)); item##_index++)

/* A string from any bytes (see text.h), or null from NULL. */
json_t *json_text(const char *text);

/* Fields of an object, which may be NULL. A null reads as false, 0 or NULL. A name that the object
 * does not have is a bug, and ends the program: test optional keys with json_object_get(). */
bool field_known(const json_t *object, const char *name);
int64_t field_int(const json_t *object, const char *name);
const char *field_text(const json_t *object, const char *name);
bool field_is(const json_t *object, const char *name, const char *text);
/* A size or a count for people; "-" where it is null. */
struct human field_size(const json_t *object, const char *name);
struct human field_count(const json_t *object, const char *name);

/* The value as text with every control character escaped, which the caller frees with g_free().
 * `flags` are those of json_dumps(). */
char *json_to_text(const json_t *value, size_t flags);
/* Writes it indented, with a newline. */
void json_print(const json_t *value, FILE *stream);

#endif
