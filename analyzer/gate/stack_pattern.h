/* Matches stacks as LeakSanitizer and Valgrind match their suppressions. */
#ifndef ANALYZER_GATE_STACK_PATTERN_H
#define ANALYZER_GATE_STACK_PATTERN_H

#include "analyzer/query/stack_reader.h"

/* Whether the pattern occurs in any frame's function, source file or module. In it, * is any text,
 * and ^ and $ anchor it at the start and the end. The sanitizer's first frame is the allocation
 * function, so the whole name of one matches if `call` (see the view `sites`) is its kind or NULL.
 */
bool sanitizer_pattern_matches(const char *pattern, const struct stack *stack, const char *call);

/* Whether a line is "fun:NAME", "obj:PATH", "src:FILE", "src:FILE:LINE" or "...". */
bool valgrind_line_is_valid(const char *line);

/* Whether valid lines match the innermost frames. Valgrind's first frame is the allocation
 * function, which a trace does not name: a first line for any of them matches, and a second if one
 * calls another. */
bool valgrind_lines_match(const GPtrArray *lines, const struct stack *stack);

#endif
