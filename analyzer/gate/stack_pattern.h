/* Matches stacks as LeakSanitizer and Valgrind match their suppressions. */
#ifndef ANALYZER_GATE_STACK_PATTERN_H
#define ANALYZER_GATE_STACK_PATTERN_H

#include "analyzer/query/stack_reader.h"

/* Whether the pattern occurs in any frame's function, source file or module. In it, * is any text,
 * and ^ and $ anchor it at the start and the end. */
bool sanitizer_pattern_matches(const char *pattern, const struct stack *stack);

/* Whether a line is "fun:NAME", "obj:PATH", "src:FILE", "src:FILE:LINE" or "...". */
bool valgrind_line_is_valid(const char *line);

/* Whether valid lines match the innermost frames. Valgrind's first frame is the allocation
 * function, which a trace does not name: a first line for any of them matches. */
bool valgrind_lines_match(const GPtrArray *lines, const struct stack *stack);

#endif
