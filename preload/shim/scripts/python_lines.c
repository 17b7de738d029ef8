#include "preload/shim/scripts/python_lines.h"

#include "preload/shim/scripts/readable.h"

enum {
    NO_LINE = -128, /* in 3.10 */

    /* Since 3.11 an entry starts with a byte that has this bit, its form and its length. */
    ENTRY_START = 0x80,
    FORM_SAME_LINE = 10, /* and those below; the next two are one and two lines on */
    FORM_NO_COLUMNS = 13,
    FORM_NO_LINE = 15,
    NUMBER_GOES_ON = 0x40,
    ENTRY_BYTES_READ = 7,

    MAX_TABLE_BITS = 24, /* a reading must be short, whatever size a table claims */
};

/* A range of code. In 3.9 the line changes at its end, and later at its start. */
struct entry {
    size_t table_bytes;
    intptr_t code_bytes;
    int64_t change;
    bool has_line;
};

/* Where a search has got to: the start of an entry, and what those before it add up to. */
struct bookmark {
    struct line_table table;
    size_t at;
    intptr_t offset;
    int64_t line;
};

/* A table can only be read forwards, and a generated module runs down a long one. There is a
 * bookmark for each order of size, so that the functions which it calls leave its own alone. */
static struct bookmark bookmarks[MAX_TABLE_BITS];
static atomic_flag bookmarks_are_taken = ATOMIC_FLAG_INIT;

static struct entry read_pair(const uint8_t *at, long minor)
{
    int change = at[1] < 128 ? at[1] : at[1] - 256;
    bool has_line = minor == 9 || change != NO_LINE;
    return (struct entry){2, at[0], has_line ? change : 0, has_line};
}

/* Six bits to a byte, lowest first. The lowest of all is the sign. */
static int64_t signed_number(const uint8_t *at, const uint8_t *end)
{
    uint64_t bits = 0;
    bool goes_on = true;
    for (unsigned shift = 0; goes_on && at < end; shift += 6, at++) {
        bits |= (uint64_t)(*at % NUMBER_GOES_ON) << shift;
        goes_on = *at & NUMBER_GOES_ON;
    }
    return bits & 1 ? -(int64_t)(bits >> 1) : (int64_t)(bits >> 1);
}

/* The numbers of the longer forms come back as entries with no code. */
static struct entry read_entry(const uint8_t *at, const uint8_t *end)
{
    int first = *at, form = first >> 3 & 15;
    intptr_t code_bytes = (intptr_t)2 * (first % 8 + 1);
    if (!(first & ENTRY_START))
        return (struct entry){1, 0, 0, false};
    if (form < FORM_SAME_LINE)
        return (struct entry){2, code_bytes, 0, true};
    if (form < FORM_NO_COLUMNS)
        return (struct entry){3, code_bytes, form - FORM_SAME_LINE, true};
    bool has_line = form != FORM_NO_LINE;
    return (struct entry){1, code_bytes, has_line ? signed_number(at + 1, end) : 0, has_line};
}

static int64_t search(long minor, const struct line_table *table, intptr_t offset,
                      struct bookmark *mark)
{
    if (mark->table.code != table->code || mark->table.version != table->version ||
        mark->table.size != table->size || mark->offset > offset)
        *mark = (struct bookmark){*table, 0, 0, table->first_line};
    while (mark->at + (minor < 11) < table->size) {
        const uint8_t *at = table->bytes + mark->at;
        size_t left = table->size - mark->at;
        left = left < ENTRY_BYTES_READ ? left : ENTRY_BYTES_READ;
        if (!can_read(at, left))
            return 0;
        struct entry entry = minor < 11 ? read_pair(at, minor) : read_entry(at, at + left);
        if (offset < mark->offset + entry.code_bytes)
            return entry.has_line ? mark->line + (minor == 9 ? 0 : entry.change) : 0;
        mark->at += entry.table_bytes;
        mark->offset += entry.code_bytes;
        mark->line += entry.change;
    }
    return minor == 9 ? mark->line : 0;
}

uint32_t python_line_at(long minor, const struct line_table *table, intptr_t offset)
{
    int64_t line = 0;
    if (offset < 0) {
        line = table->first_line;
    } else if (table->size >> MAX_TABLE_BITS != 0) {
        return 0;
    } else if (atomic_flag_test_and_set(&bookmarks_are_taken)) {
        line = search(minor, table, offset, &(struct bookmark){0});
    } else {
        line = search(minor, table, offset, &bookmarks[63 - __builtin_clzll(table->size | 1)]);
        atomic_flag_clear(&bookmarks_are_taken);
    }
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
