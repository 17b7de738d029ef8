#include "common/base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/error.h"

G_GNUC_PRINTF(1, 2) static struct human human(const char *format, ...)
{
    struct human result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

static struct human three_digits(double value, const char *unit)
{
    double magnitude = ABS(value);
    return human("%.*f %s", magnitude < 9.995 ? 2 : magnitude < 99.95 ? 1 : 0, value, unit);
}

struct human human_size(int64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes / 1024;
    size_t unit = 0;

    if (bytes > -1024 && bytes < 1024)
        return human("%" PRId64 " B", bytes);
    for (; ABS(value) >= 1023.5 && unit + 1 < G_N_ELEMENTS(units); unit++)
        value /= 1024;
    return three_digits(value, units[unit]);
}

struct human human_size_change(int64_t bytes)
{
    return human("%s%s", bytes > 0 ? "+" : "", human_size(bytes).text);
}

struct human human_time(int64_t ns)
{
    int64_t seconds = ns / NS_PER_SECOND;

    if (ns < 10000000)
        return human("%.1f ms", (double)ns / 1e6);
    if (seconds < 1)
        return human("%" PRId64 " ms", ns / 1000000);
    if (seconds < 120)
        return three_digits((double)ns / 1e9, "s");
    if (seconds < 7200)
        return human("%" PRId64 " min %" PRId64 " s", seconds / 60, seconds % 60);
    return human("%" PRId64 " h %" PRId64 " min", seconds / 3600, seconds / 60 % 60);
}

struct human human_count(int64_t count)
{
    struct human digits = human("%" PRId64, count), result = {{0}};
    size_t length = strlen(digits.text), used = 0;

    for (size_t i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0 && digits.text[i - 1] != '-')
            result.text[used++] = ',';
        result.text[used++] = digits.text[i];
    }
    return result;
}

const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

/* Reads digits with an optional fraction, and the spaces around them. Long double holds every
 * 64-bit integer, and the program keeps the C locale's decimal point. */
static bool take_number(const char **text, long double *number)
{
    const char *start = *text + strspn(*text, " ");
    size_t length = strspn(start, "0123456789.");
    g_autofree char *digits = g_strndup(start, length);
    char *end;

    *number = strtold(digits, &end);
    *text = start + length + strspn(start + length, " ");
    return length > 0 && *end == '\0';
}

static bool store_rounded(long double value, const char *text, int64_t *result, GError **error)
{
    if (value > (long double)INT64_MAX)
        return fail_usage(error, "'%s' is too large", text);
    *result = (int64_t)(value + 0.5L);
    return true;
}

bool parse_size(const char *text, int64_t *bytes, GError **error)
{
    static const char prefixes[] = "kmgtp";
    const char *rest = text;
    long double number;

    if (take_number(&rest, &number)) {
        g_autofree char *lower = g_strchomp(g_ascii_strdown(rest, -1));
        const char *unit = lower;
        const char *prefix = *unit != '\0' ? strchr(prefixes, *unit) : NULL;
        if (prefix != NULL) {
            number *= (long double)(INT64_C(1) << (10 * (prefix - prefixes + 1)));
            unit += unit[1] == 'i' ? 2 : 1;
        }
        if (*unit == '\0' || strcmp(unit, "b") == 0)
            return store_rounded(number, text, bytes, error);
    }
    return fail_usage(error, "'%s' is not a size; write it like 4096, 64M, 64MiB or 1.5g", text);
}

static int64_t take_time_unit(const char **text)
{
    static const struct {
        const char *name;
        int64_t ns;
    } units[] = {
        {"ns", 1},
        {"us", 1000},
        {"ms", 1000000},
        {"sec", NS_PER_SECOND},
        {"s", NS_PER_SECOND},
        {"min", 60 * NS_PER_SECOND},
        {"m", 60 * NS_PER_SECOND},
        {"h", 3600 * NS_PER_SECOND},
        {"d", 86400 * NS_PER_SECOND},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        size_t length = strlen(units[i].name);
        if (g_ascii_strncasecmp(*text, units[i].name, length) == 0) {
            *text += length;
            return units[i].ns;
        }
    }
    return 0;
}

bool parse_time(const char *text, int64_t *ns, GError **error)
{
    const char *rest = text;
    long double total = 0, number;

    for (bool first = true; take_number(&rest, &number); first = false) {
        int64_t unit_ns = first && *rest == '\0' ? NS_PER_SECOND : take_time_unit(&rest);
        if (unit_ns == 0)
            break;
        total += number * (long double)unit_ns;
        if (rest[strspn(rest, " ")] == '\0')
            return store_rounded(total, text, ns, error);
    }
    return fail_usage(error, "'%s' is not a time; write it like 250ms, 12.5s, 2m or 1h", text);
}

bool parse_count(const char *text, int64_t *count, GError **error)
{
    g_autoptr(GString) digits = g_string_new(text);
    gint64 number;

    if (g_regex_match_simple("^[0-9]{1,3}([,_][0-9]{3})+$", text, 0, 0)) {
        g_string_replace(digits, ",", "", 0);
        g_string_replace(digits, "_", "", 0);
    }
    if (!g_ascii_string_to_signed(digits->str, 10, 0, INT64_MAX, &number, NULL))
        return fail_usage(error, "'%s' is not a whole number of 0 or more", text);
    *count = number;
    return true;
}
