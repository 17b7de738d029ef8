#include "analyzer/gate/text_file.h"

#include <string.h>

#include "common/base/error.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

char *text_file_read(const char *path, const char *what, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(GIOChannel) file = g_io_channel_new_file(path, "r", &cause);
    g_autoptr(GString) text = g_string_new(NULL), line = g_string_new(NULL);
    int number = 1;
    gsize end;

    /* GLib checks the encoding and finds any line ending, so a binary file is refused at once. */
    for (; file && g_io_channel_read_line_string(file, line, &end, &cause) == G_IO_STATUS_NORMAL &&
           strlen(line->str) == line->len;
         number++)
        g_string_append_c(g_string_append_len(text, line->str, (gssize)end), '\n');
    if (cause != NULL && cause->domain != G_CONVERT_ERROR)
        fail(error, "cannot read the %s %s: %s", what, path, cause->message);
    else if (cause != NULL || line->len > 0)
        fail(error,
             "%s:%d: this is not a text file in UTF-8; save the %s as UTF-8, or check the path",
             path, number, what);
    else
        return g_strdup(text->str +
                        g_str_has_prefix(text->str, BYTE_ORDER_MARK) * strlen(BYTE_ORDER_MARK));
    return NULL;
}
