#include "common/trace/checkpoint_codec.h"

#include "schema/invariant.h"

/* A letter for each column: n is any number, e an extent, u has 32 bits, s is a stack, and a digit
 * is the highest value. A capital is stored as a difference. */
static const char *const columns[CHECKPOINT_PARTS] = {
    [CHECKPOINT_NUMBERS] = "uuee",
    [CHECKPOINT_END] = "u",
    [CHECKPOINT_FREED] = "EE",
    [CHECKPOINT_BLOCK] = "EeesEU",
    [CHECKPOINT_STATE] = "eeeenn",
    [CHECKPOINT_SEGMENT] = "eeu1eeeennnnnnes65111",
    [CHECKPOINT_RANGE] = "2EeuE",
    [CHECKPOINT_USE] = "EsuUUUu",
    [CHECKPOINT_USE_THREAD] = "uu1",
    [CHECKPOINT_POOL] = "nes1nnn",
    [CHECKPOINT_POOL_RANGE] = "N1Nns1",
    [CHECKPOINT_TOTALS] = "nnn1eeeneeen",
    [CHECKPOINT_SAMPLE] = "NEEENEE",
    [CHECKPOINT_SITE] = "Snnnn6",
    [CHECKPOINT_MAPPING_TOTAL] = "s6nnnnnnn",
    [CHECKPOINT_THREAD] = "useennn11",
    [CHECKPOINT_CREATION] = "ns",
    [CHECKPOINT_HEAP_THREAD] = "ue2ee",
    [CHECKPOINT_FAILURE] = "us6nuuunnnnnu5nnn",
    [CHECKPOINT_MISUSE] = "es6nn",
};

size_t checkpoint_width(enum checkpoint_part part)
{
    return strlen(columns[part]);
}

static uint64_t highest_of(char column, const struct codec_state *state)
{
    switch (g_ascii_tolower(column)) {
    case 'n':
        return UINT64_MAX;
    case 'e':
        return TRACE_ADDRESS_LIMIT - 1;
    case 'u':
        return UINT32_MAX;
    case 's':
        return state->last_stack;
    default:
        return (uint64_t)g_ascii_digit_value(column);
    }
}

void put_checkpoint(GByteArray *out, const struct trace_record *record)
{
    const struct trace_checkpoint *rows = &record->checkpoint;
    uint64_t packed[CHECKPOINT_MAX_ROWS];
    INVARIANT(rows->count <= CHECKPOINT_MAX_ROWS && rows->width == checkpoint_width(rows->part));
    PUT_NUMBERS(out, rows->part);
    put_text(out, rows->text);
    PUT_NUMBERS(out, rows->count);
    for (size_t column = 0; column < rows->width; column++) {
        bool differs = g_ascii_isupper(columns[rows->part][column]);
        for (uint64_t row = 0, above = 0; row < rows->count; row++) {
            uint64_t value = rows->values[row * rows->width + column], step = value - above;
            packed[row] = differs ? step << 1 ^ -(step >> 63) : value;
            above = value;
        }
        put_numbers(out, packed, rows->count);
    }
}

static void take_column(struct fields *fields, const struct trace_checkpoint *rows, size_t column,
                        struct codec_state *state)
{
    char letter = columns[rows->part][column];
    bool differs = g_ascii_isupper(letter);
    uint64_t highest = highest_of(letter, state);
    for (uint64_t row = 0, value = 0; row < rows->count; row++) {
        fields_require(fields, fields->at < fields->end, "a checkpoint is cut short");
        uint64_t packed = take_number(fields);
        value = differs ? value + (packed >> 1 ^ -(packed & 1)) : packed;
        fields_require(fields, value <= highest, "a value is out of range");
        g_array_index(state->rows, uint64_t, row * rows->width + column) = value;
    }
}

static void skip_numbers(struct fields *fields, const uint64_t *row, struct codec_state *state)
{
    bool rise = row[0] + 1 >= state->page_bytes->len && row[1] >= state->forks;
    if (!fields_require(fields, rise && MAX(row[0], row[1]) <= TRACE_MAX_PROCESSES,
                        "a checkpoint is out of order"))
        return;
    g_array_set_size(state->page_bytes, (guint)row[0] + 1);
    state->forks = (uint32_t)row[1];
}

void take_checkpoint(struct fields *fields, struct trace_record *record, struct codec_state *state)
{
    struct trace_checkpoint *rows = &record->checkpoint;
    rows->part = take_at_most(fields, CHECKPOINT_PARTS - 1);
    rows->text = take_text(fields, state->texts[0], '?');
    rows->count = take_at_most(fields, rows->part > CHECKPOINT_END ? CHECKPOINT_MAX_ROWS : 1);
    rows->width = checkpoint_width(rows->part);
    fields_require(fields, rows->count > 0, "a checkpoint is empty");
    rows->values = (uint64_t *)g_array_set_size(state->rows, rows->count * rows->width)->data;
    for (size_t column = 0; column < rows->width; column++)
        take_column(fields, rows, column, state);
    if (rows->part > CHECKPOINT_END)
        require_process(fields, state, record->process);
    else if (rows->part == CHECKPOINT_NUMBERS && fields->fault == NULL)
        skip_numbers(fields, rows->values, state);
}
