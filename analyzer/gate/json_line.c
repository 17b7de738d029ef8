#include "analyzer/gate/json_line.h"

#include <string.h>

#include "analyzer/query/json.h"

struct cursor {
    const char *at, *end;
};

/* Passes the one character that opens or separates, and the space around it. */
static void skip_punctuation(struct cursor *cursor)
{
    cursor->at += strspn(cursor->at, " \t\n");
    cursor->at += *cursor->at != '\0';
    cursor->at += strspn(cursor->at, " \t\n");
}

static json_t *take_value(struct cursor *cursor)
{
    json_error_t status;
    skip_punctuation(cursor);
    json_t *value = json_loadb(cursor->at, cursor->end - cursor->at,
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &status);
    cursor->at = value != NULL ? cursor->at + status.position : cursor->end;
    return value;
}

static bool find_member(struct cursor *cursor, const char *key)
{
    while (cursor->at < cursor->end) {
        g_autoptr(json_t) name = take_value(cursor);
        if (g_strcmp0(json_string_value(name), key) == 0)
            return true;
        json_decref(take_value(cursor));
    }
    return false;
}

int json_line_of(const char *text, const char *key, int index)
{
    struct cursor cursor = {text, text + strlen(text)};
    if (!find_member(&cursor, key))
        return 1;
    if (index >= 0) {
        skip_punctuation(&cursor);
        while (index-- > 0)
            json_decref(take_value(&cursor));
        skip_punctuation(&cursor);
    }
    int line = 1;
    for (const char *at = text; at < cursor.at; at++)
        line += *at == '\n';
    return line;
}
