#include "preload/recorder/observe/failure.h"

#include <stdio.h>

bool refuse(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(
        error, g_error_new_valist(g_quark_from_static_string("recorder"), 0, format, arguments));
    va_end(arguments);
    return false;
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (char *next = text; *next != '\0';) {
        gunichar character = g_utf8_get_char_validated(next, -1);
        if (g_unichar_validate(character) && !g_unichar_iscntrl(character))
            next = g_utf8_next_char(next);
        else
            *next++ = '?';
    }
    fprintf(stderr, "fragtrace: %s\n", text);
}
