/* Makes users' text (labels, paths, symbols, command lines) safe for each kind of output.
 *
 * The input is any bytes, and NULL reads as "". The result is valid UTF-8 that the caller frees
 * with g_free(). A byte that is not UTF-8 becomes the four characters \xNN, so that different
 * names stay different.
 */
#ifndef COMMON_BASE_TEXT_H
#define COMMON_BASE_TEXT_H

#include <glib.h>
#include <stdbool.h>

/* Changes nothing else. */
char *text_to_utf8(const char *text);
/* The same for bytes that may hold NUL, which is kept. The caller frees the GString. */
GString *bytes_to_utf8(const char *bytes, size_t size_bytes);

/* Whether a terminal or an editor would act on the character instead of showing it. */
bool is_control_character(gunichar character);

/* One line: control characters are spelt out, as \n, \t, \x1b or \u202e. */
char *text_for_terminal(const char *text);
/* For XML and HTML, as an element's content or a quoted attribute. One line, as above. */
char *text_for_xml(const char *text);
/* For Markdown's running text and table cells, outside code spans. One line, as above. */
char *text_for_markdown(const char *text);
/* One RFC 4180 field. Line breaks and tabs are kept, other control characters spelt out. Text that
 * a spreadsheet would run as a formula gets an apostrophe in front. */
char *text_for_csv(const char *text);
/* One word of a shell command, quoted only where it must be. */
char *text_for_shell(const char *text);

/* A source file's name without its folders; but every Python package has an __init__.py, so that
 * keeps its package's. */
char *text_source_name(const char *path);

/* Columns that valid UTF-8 takes on a terminal. */
size_t text_width(const char *text);
/* text_for_terminal(), with "..." in place of the middle if it is wider than `columns`. */
char *text_shortened(const char *text, size_t columns);

/* Frees `text`, and returns a copy that lasts until exit. Equal texts share one. */
const char *text_kept(char *text);
#define KEPT(...) text_kept(g_strdup_printf(__VA_ARGS__))

/* Appends valid UTF-8, broken at spaces to fit `columns`, and a newline. It carries on from what
 * is on the last line of `out`; later lines start with `indent` spaces. */
void append_wrapped(GString *out, const char *text, size_t indent, size_t columns);

/* The candidate that `word` is most likely a slip for, or NULL. `candidates` ends with NULL. */
const char *closest_word(const char *word, const char *const *candidates);

#endif
