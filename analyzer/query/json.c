#include "analyzer/query/json.h"

#include <stdlib.h>

#include "common/base/error.h"
#include "common/base/text.h"

json_t *json_text(const char *text)
{
    if (text == NULL)
        return json_null();
    g_autofree char *valid = text_to_utf8(text);
    return json_string_nocheck(valid);
}

static const json_t *field(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    if (value == NULL && json_is_object(object))
        fail_internally("there is no column or key '%s'", name);
    return value;
}

bool field_known(const json_t *object, const char *name)
{
    const json_t *value = field(object, name);
    return value != NULL && !json_is_null(value);
}

int64_t field_int(const json_t *object, const char *name)
{
    const json_t *value = field(object, name);
    if (!json_is_real(value))
        return json_is_true(value) ? 1 : json_integer_value(value);

    double real = json_real_value(value);
    return real >= 0x1p63 ? INT64_MAX : real <= -0x1p63 ? INT64_MIN : (int64_t)real;
}

const char *field_text(const json_t *object, const char *name)
{
    return json_string_value(field(object, name));
}

bool field_is(const json_t *object, const char *name, const char *text)
{
    return g_strcmp0(field_text(object, name), text) == 0;
}

struct human field_size(const json_t *object, const char *name)
{
    return field_known(object, name) ? human_size(field_int(object, name)) : (struct human){"-"};
}

struct human field_count(const json_t *object, const char *name)
{
    return field_known(object, name) ? human_count(field_int(object, name)) : (struct human){"-"};
}

char *json_to_text(const json_t *value, size_t flags)
{
    char *dumped = json_dumps(value, flags | JSON_ENCODE_ANY);
    if (dumped == NULL)
        g_error("out of memory while writing JSON");

    /* jansson escapes the characters below the space only. */
    GString *out = g_string_new(NULL);
    for (const char *next = dumped; *next != '\0'; next = g_utf8_next_char(next)) {
        if ((unsigned char)*next < 0x7f)
            g_string_append_c(out, *next);
        else if (is_control_character(g_utf8_get_char(next)))
            g_string_append_printf(out, "\\u%04x", g_utf8_get_char(next));
        else
            g_string_append_unichar(out, g_utf8_get_char(next));
    }
    free(dumped);
    return g_string_free(out, FALSE);
}

void json_print(const json_t *value, FILE *stream)
{
    g_autofree char *text = json_to_text(value, JSON_INDENT(2));
    fprintf(stream, "%s\n", text);
}
