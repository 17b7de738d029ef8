/* Reads a file that people edit, however their editor saved it. */
#ifndef ANALYZER_GATE_TEXT_FILE_H
#define ANALYZER_GATE_TEXT_FILE_H

#include <glib.h>

/* UTF-8 without its byte-order mark and with "\n" ending each line, which the caller frees. Refuses
 * anything else. `what` names the kind of file in errors. */
char *text_file_read(const char *path, const char *what, GError **error);

#endif
