/* Colour, width and progress. Nothing here writes an escape sequence except to a terminal. */
#ifndef COMMON_BASE_TERMINAL_H
#define COMMON_BASE_TERMINAL_H

#include <stddef.h>

enum style { STYLE_RESET, STYLE_BOLD, STYLE_DIM, STYLE_GOOD, STYLE_WARNING, STYLE_BAD };

/* The sequence that starts a style on standard output. It is "" unless that is a terminal other
 * than TERM=dumb and NO_COLOR is unset or empty. */
const char *style(enum style which);

/* The columns of the terminal on standard output, or 100 where there is none. */
size_t terminal_columns(void);

/* Shows "what 42%" on standard error, if that is a terminal and the work has taken half a second.
 * `fraction` is from 0 to 1, or negative if unknown. Costs a clock read. One thread only. */
void progress_update(const char *what, double fraction);
/* Erases the progress line, if there is one. */
void progress_end(void);

#endif
