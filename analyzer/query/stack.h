/* Call stacks from the `frames` view, as data and as text. */
#ifndef ANALYZER_QUERY_STACK_H
#define ANALYZER_QUERY_STACK_H

#include "analyzer/query/stack_reader.h"

/* What the distribution installed is not the user's, and nor is generated code without a name. */
bool frame_is_own(const struct stack_frame *frame);

/* A new {function, file, line, inlined, module, role, own}. */
json_t *frame_to_json(const struct stack_frame *frame);

/* A new array of those, innermost first. If
 * `site_function` is among them, the frames inside it (wrappers) are left out; NULL keeps all.
 * Fails as query.h says.
 */
json_t *stack_frames(StackReader *reader, int64_t stack_id, const char *site_function,
                     GError **error);

/* The same for a stack with script frames, and none of the interpreter's own. */
json_t *stack_mixed_frames(StackReader *reader, int64_t stack_id, GError **error);

/* Whether a function has no name, only a module and an offset. */
bool is_address(const char *function);

/* A function's name without template arguments and parameters, which the caller frees. */
char *brief_function(const char *function);

/* Of frames that start at a site, the nearest caller with another real name; or NULL. */
const char *named_caller(const json_t *frames);

/* "cache.c:42", or the module's file name where there is no line, or "". Not made safe. */
char *frame_location(const json_t *frame);

/* Appends one safe line for each of the `most` frames that tell most, after `indent` spaces, and
 * one for each run that is left out. libc's frames that start a program or a thread are not shown,
 * unless `most` is 0, which shows all. */
void stack_append(GString *out, const json_t *frames, size_t indent, size_t most);

#endif
