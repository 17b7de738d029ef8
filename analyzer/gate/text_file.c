#include "analyzer/gate/text_file.h"

#include <stdio.h>
#include <string.h>

#include "common/base/error.h"

#define UTF8_MARK "\xef\xbb\xbf"

enum { MAX_FILE_BYTES = 256 << 20 };

/* Stops early at NUL bytes, so that a trace or a device given by mistake is refused at once. */
static bool is_binary(const GString *text)
{
    bool utf16 = g_str_has_prefix(text->str, "\xff\xfe") || g_str_has_prefix(text->str, "\xfe\xff");
    return !utf16 && strlen(text->str) < text->len;
}

static bool read_bytes(const char *path, GString *text)
{
    FILE *file = fopen(path, "rbe");
    if (file == NULL)
        return false;
    char buffer[1 << 16];
    size_t count;
    while (text->len <= MAX_FILE_BYTES && (count = fread(buffer, 1, sizeof buffer, file)) > 0) {
        g_string_append_len(text, buffer, (gssize)count);
        if (text->len == count && is_binary(text))
            break;
    }
    bool good = !ferror(file);
    fclose(file);
    return good;
}

static void unify_line_ends(char *text)
{
    char *out = text;
    for (const char *in = text; *in != '\0'; in++) {
        if (*in != '\r')
            *out++ = *in;
        else if (in[1] != '\n')
            *out++ = '\n';
    }
    *out = '\0';
}

char *text_file_read(const char *path, const char *what, GError **error)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    if (!read_bytes(path, bytes)) {
        fail_errno(error, "cannot read the %s %s", what, path);
        return NULL;
    }
    char *text = NULL;
    if (bytes->len <= MAX_FILE_BYTES && !is_binary(bytes)) {
        if (strlen(bytes->str) < bytes->len)
            text = g_convert(bytes->str, (gssize)bytes->len, "UTF-8", "UTF-16", NULL, NULL, NULL);
        else
            text = g_strdup(bytes->str + (g_str_has_prefix(bytes->str, UTF8_MARK) ? 3 : 0));
    }
    if (text == NULL) {
        fail(error, "%s:1: this is not a text file, so it is no %s; check the path", path, what);
        return NULL;
    }
    unify_line_ends(text);
    return text;
}
