#include "common/base/text.h"

#include <string.h>

GString *bytes_to_utf8(const char *bytes, size_t size_bytes)
{
    GString *out = g_string_sized_new(size_bytes);
    const char *end = bytes + size_bytes;

    while (bytes < end) {
        const char *stop;
        g_utf8_validate_len(bytes, end - bytes, &stop);
        g_string_append_len(out, bytes, stop - bytes);
        if (stop == end)
            break;
        if (*stop == '\0')
            g_string_append_c(out, '\0');
        else
            g_string_append_printf(out, "\\x%02x", (unsigned char)*stop);
        bytes = stop + 1;
    }
    return out;
}

char *text_to_utf8(const char *text)
{
    return text == NULL ? g_strdup("") : g_string_free(bytes_to_utf8(text, strlen(text)), FALSE);
}

bool is_control_character(gunichar character)
{
    bool separates_or_reorders = (character >= 0x2028 && character <= 0x202e) ||
                                 (character >= 0x2066 && character <= 0x2069);
    bool barred_from_xml = character == 0xfffe || character == 0xffff;
    return g_unichar_iscntrl(character) || separates_or_reorders || barred_from_xml;
}

static char *spell_out_controls(const char *text, bool keep_layout)
{
    g_autofree char *valid = text_to_utf8(text);
    GString *out = g_string_new(NULL);

    for (const char *next = valid; *next != '\0'; next = g_utf8_next_char(next)) {
        gunichar character = g_utf8_get_char(next);
        const char *layout = character == '\n'   ? "\\n"
                             : character == '\r' ? "\\r"
                             : character == '\t' ? "\\t"
                                                 : NULL;
        if (!is_control_character(character) || (layout != NULL && keep_layout))
            g_string_append_unichar(out, character);
        else if (layout != NULL)
            g_string_append(out, layout);
        else
            g_string_append_printf(out, character < 0x80 ? "\\x%02x" : "\\u%04x", character);
    }
    return g_string_free(out, FALSE);
}

char *text_for_terminal(const char *text)
{
    return spell_out_controls(text, false);
}

char *text_for_xml(const char *text)
{
    g_autofree char *line = text_for_terminal(text);
    return g_markup_escape_text(line, -1);
}

char *text_for_markdown(const char *text)
{
    g_autofree char *line = text_for_terminal(text);
    GString *out = g_string_new(NULL);

    for (const char *next = line; *next != '\0'; next++) {
        bool inside_word = next > line && g_ascii_isalnum(next[-1]) && g_ascii_isalnum(next[1]);
        if (*next == '<')
            g_string_append(out, "&lt;");
        else if (*next == '>')
            g_string_append(out, "&gt;");
        else if (*next == '&')
            g_string_append(out, "&amp;");
        else if (strchr("\\`*[]|~#!$@", *next) != NULL || (*next == '_' && !inside_word))
            g_string_append_printf(out, "\\%c", *next);
        else
            g_string_append_c(out, *next);
    }
    return g_string_free(out, FALSE);
}

char *text_for_csv(const char *text)
{
    g_autofree char *kept = spell_out_controls(text, true);
    GString *out = g_string_new(kept);
    char *after_number;

    g_ascii_strtod(kept, &after_number);
    if (*kept != '\0' && strchr("=+-@\t\r", *kept) != NULL && *after_number != '\0')
        g_string_prepend_c(out, '\'');
    /* An empty field without quotes stands for NULL. */
    if (*kept == '\0' || strpbrk(kept, ",\"\r\n") != NULL) {
        g_string_replace(out, "\"", "\"\"", 0);
        g_string_prepend_c(out, '"');
        g_string_append_c(out, '"');
    }
    return g_string_free(out, FALSE);
}

char *text_for_shell(const char *text)
{
    static const char plain[] = G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-+./:,@%=";
    g_autofree char *line = text_for_terminal(text);

    if (*line != '\0' && line[strspn(line, plain)] == '\0')
        return g_steal_pointer(&line);
    return g_shell_quote(line);
}

static size_t character_width(const char *at)
{
    gunichar character = g_utf8_get_char(at);
    if (character < 0x80)
        return 1;
    return g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
}

size_t text_width(const char *text)
{
    size_t width = 0;
    for (; *text != '\0'; text = g_utf8_next_char(text))
        width += character_width(text);
    return width;
}

char *text_shortened(const char *text, size_t columns)
{
    g_autofree char *line = text_for_terminal(text);
    if (text_width(line) <= columns)
        return g_steal_pointer(&line);

    size_t width = columns > 3 ? columns - 3 : 0, used = 0;
    const char *head_end = line, *tail = line + strlen(line);
    for (; used + character_width(head_end) <= width * 2 / 3; head_end = g_utf8_next_char(head_end))
        used += character_width(head_end);
    while (used + character_width(g_utf8_prev_char(tail)) <= width) {
        tail = g_utf8_prev_char(tail);
        used += character_width(tail);
    }
    return g_strdup_printf("%.*s...%s", (int)(head_end - line), line, tail);
}

void append_wrapped(GString *out, const char *text, size_t indent, size_t columns)
{
    const char *last_break = strrchr(out->str, '\n');
    size_t column = text_width(last_break != NULL ? last_break + 1 : out->str);
    g_auto(GStrv) words = g_strsplit(text, " ", -1);

    for (char **word = words; *word != NULL; word++) {
        size_t width = text_width(*word);
        if (word != words && column + 1 + width > columns) {
            g_string_append_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        } else if (word != words) {
            g_string_append_c(out, ' ');
            column++;
        }
        g_string_append(out, *word);
        column += width;
    }
    g_string_append_c(out, '\n');
}

enum { LONGEST_WORD = 48 };

/* Insertions, deletions, changes and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, LONGEST_WORD), b_length = strnlen(b, LONGEST_WORD);
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differs = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);
            size_t gap = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            cost[i][j] = MIN(gap, cost[i - 1][j - 1] + differs);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_length][b_length];
}

const char *closest_word(const char *word, const char *const *candidates)
{
    size_t length = strlen(word);
    size_t best_distance = MIN(length / 4 + 1, 3) + 1;
    const char *best = NULL, *containing = NULL;

    for (; *candidates != NULL; candidates++) {
        size_t distance = edit_distance(word, *candidates);
        if (distance < best_distance && distance < length) {
            best_distance = distance;
            best = *candidates;
        }
        if (containing == NULL && length >= 3 && strstr(*candidates, word) != NULL)
            containing = *candidates;
    }
    return best != NULL ? best : containing;
}

char *text_source_name(const char *path)
{
    const char *start = strrchr(path, '/');
    if (start == NULL ||
        !(g_str_equal(start, "/__init__.py") || g_str_equal(start, "/__main__.py")))
        return g_path_get_basename(path);
    while (start > path && start[-1] != '/')
        start--;
    return g_strdup(start);
}

const char *text_kept(char *text)
{
    const char *kept = g_intern_string(text);

    g_free(text);
    return kept;
}
