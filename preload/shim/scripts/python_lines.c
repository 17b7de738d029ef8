#include "preload/shim/scripts/python_lines.h"

#include <stdbool.h>

enum {
    NO_LINE = -128, /* in 3.10 */

    /* Since 3.11 an entry starts with a byte that has this bit, its form and its length. */
    ENTRY_START = 0x80,
    FORM_SAME_LINE = 10, /* and those below; the next two are one and two lines on */
    FORM_NO_COLUMNS = 13,
    FORM_NO_LINE = 15,
    NUMBER_GOES_ON = 0x40,
};

/* Each pair is the distance to the next change, and that change. */
static int64_t line_in_changes(const uint8_t *at, const uint8_t *end, int64_t line, intptr_t offset)
{
    for (; end - at >= 2 && (offset -= at[0]) >= 0; at += 2)
        line += (int8_t)at[1];
    return line;
}

/* Each pair is the length of a range, and the change at its start. */
static int64_t line_in_ranges(const uint8_t *at, const uint8_t *end, int64_t line, intptr_t offset)
{
    for (; end - at >= 2; at += 2) {
        int change = at[1] < 128 ? at[1] : at[1] - 256;
        line += change != NO_LINE ? change : 0;
        if ((offset -= at[0]) < 0)
            return change != NO_LINE ? line : 0;
    }
    return 0;
}

/* Six bits to a byte, lowest first. The lowest of all is the sign. */
static int64_t signed_number(const uint8_t *at, const uint8_t *end)
{
    uint64_t bits = 0;
    bool goes_on = true;
    for (unsigned shift = 0; goes_on && at < end && shift < 36; shift += 6, at++) {
        bits |= (uint64_t)(*at % NUMBER_GOES_ON) << shift;
        goes_on = *at & NUMBER_GOES_ON;
    }
    return bits & 1 ? -(int64_t)(bits >> 1) : (int64_t)(bits >> 1);
}

static int64_t line_in_entries(const uint8_t *at, const uint8_t *end, int64_t line, intptr_t offset)
{
    for (; at < end; at++) {
        int first = *at, form = first >> 3 & 15;
        if (!(first & ENTRY_START))
            continue;
        if (form > FORM_SAME_LINE && form != FORM_NO_LINE)
            line += form < FORM_NO_COLUMNS ? form - FORM_SAME_LINE : signed_number(at + 1, end);
        if ((offset -= (intptr_t)2 * (first % 8 + 1)) < 0)
            return form != FORM_NO_LINE ? line : 0;
    }
    return 0;
}

uint32_t python_line_at(long minor, const uint8_t *table, size_t size, int32_t first_line,
                        intptr_t offset)
{
    const uint8_t *end = table + size;
    int64_t line = offset < 0    ? first_line
                   : minor == 9  ? line_in_changes(table, end, first_line, offset)
                   : minor == 10 ? line_in_ranges(table, end, first_line, offset)
                                 : line_in_entries(table, end, first_line, offset);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
