/* One piece of the page's data, which the browser unpacks only when it is needed.
 *
 * A part is a JSON object, gzipped and in base64, so no text of the user's can reach the HTML
 * parser. A query's result is a member {"column": [values]}. A column named "address" holds each
 * value less the one before it. Text is shortened, with its control characters spelt out.
 * analyzer/web/js/parts.js is the reader. Functions fail as query.h says.
 */
#ifndef ANALYZER_PAGE_PART_H
#define ANALYZER_PAGE_PART_H

#include "analyzer/query/query.h"

struct part {
    GString *json;     /* the members so far */
    GArray *stack_ids; /* of int64_t: what the columns named "stack_id" held, in order */
    char *packed;      /* set by part_pack() */
};

struct part *part_new(void);
void part_free(struct part *part);
typedef struct part Part;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Part, part_free)

/* Adds the result of the query page/NAME as the member `name`, and returns how many rows it has. */
size_t part_add_query(struct part *part, sqlite3 *db, const char *name,
                      const struct parameter *parameters, GError **error);
/* Adds a member and drops the reference to `value`. */
void part_add_value(struct part *part, const char *name, json_t *value);
/* Adds an array, from JSON text in which each element follows a comma. */
void part_add_elements(struct part *part, const char *name, const char *elements, size_t length);

/* A new JSON string of users' text as the page shows it, or null from NULL. */
json_t *page_text(const char *text);

/* Ends the part, and returns the bytes that it takes in the page. */
size_t part_pack(struct part *part);

#endif
