/* Call stacks from the `frames` view, as data and as text. */
#ifndef ANALYZER_BASE_STACK_H
#define ANALYZER_BASE_STACK_H

#include "analyzer/base/query.h"

/* A new array, innermost first, of {function, file, line, inlined, module, role}. If
 * `site_function` is among them, the frames inside it (wrappers) are left out; NULL keeps all.
 * Fails as query.h says.
 */
json_t *stack_frames(sqlite3 *db, int64_t stack_id, const char *site_function, GError **error);

/* Whether a function has no name, only a module and an offset. */
bool is_address(const char *function);

/* "cache.c:42", or the module's file name where there is no line, or "". Not made safe. */
char *frame_location(const json_t *frame);

/* Appends one safe line for each of the first `most` frames, after `indent` spaces, and then how
 * many were left out. libc's frames that start a program or a thread are not shown. */
void stack_append(GString *out, const json_t *frames, size_t indent, size_t most);

#endif
