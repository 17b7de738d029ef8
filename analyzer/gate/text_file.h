/* Reads a file that people edit, however their editor saved it. */
#ifndef ANALYZER_GATE_TEXT_FILE_H
#define ANALYZER_GATE_TEXT_FILE_H

#include <glib.h>

/* The contents without a byte-order mark and with "\n" ending each line; UTF-16 is converted.
 * `what` names the kind of file in errors. Refuses binary data. The caller frees the result. */
char *text_file_read(const char *path, const char *what, GError **error);

#endif
