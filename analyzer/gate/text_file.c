#include "analyzer/gate/text_file.h"

#include <string.h>

#include "common/base/error.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

char *text_file_read(const char *path, const char *what, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(GIOChannel) file = g_io_channel_new_file(path, "r", &cause);
    g_autoptr(GString) text = g_string_new(NULL), line = g_string_new(NULL);
    gsize end;

    if (file != NULL)
        g_io_channel_set_encoding(file, NULL, NULL);
    /* GLib finds any line ending. Going by lines refuses a huge binary file at once. */
    for (int number = 1; file != NULL && g_io_channel_read_line_string(file, line, &end, &cause) ==
                                             G_IO_STATUS_NORMAL;
         number++) {
        if (!g_utf8_validate_len(line->str, line->len, NULL)) {
            fail(error,
                 "%s:%d: this is not a text file in UTF-8; save the %s as UTF-8, or check the path",
                 path, number, what);
            return NULL;
        }
        g_string_append_printf(text, "%.*s\n", (int)end, line->str);
    }
    if (cause != NULL) {
        fail(error, "cannot read the %s %s: %s", what, path, cause->message);
        return NULL;
    }
    return g_strdup(text->str +
                    (g_str_has_prefix(text->str, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
}
