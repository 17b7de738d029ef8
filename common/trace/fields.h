/* Puts and takes the fields of one record's body, in order. Private to this folder.
 *
 * A field past the end of the body reads as 0 or "". A bad one reads the same and sets `fault`,
 * which keeps its first value, so a record needs one check after its last field.
 */
#ifndef COMMON_TRACE_FIELDS_H
#define COMMON_TRACE_FIELDS_H

#include <glib.h>

#include "common/trace/records.h"
#include "schema/trace_codec.h"

struct fields {
    const uint8_t *at, *end;
    const char *fault;
};

struct field_bytes {
    const char *data;
    size_t size;
};

static inline void put_numbers(GByteArray *out, const uint64_t *values, size_t count)
{
    guint used = out->len;
    uint8_t *at = g_byte_array_set_size(out, used + count * TRACE_MAX_VARINT_BYTES)->data + used;
    for (size_t i = 0; i < count; i++)
        at = trace_put_varint(at, values[i]);
    g_byte_array_set_size(out, at - out->data);
}

#define PUT_NUMBERS(out, ...) \
    put_numbers(out, (const uint64_t[]){__VA_ARGS__}, G_N_ELEMENTS(((uint64_t[]){__VA_ARGS__})))

/* Longer text is cut. */
static inline void put_bytes(GByteArray *out, const void *data, size_t size)
{
    size = MIN(size, TRACE_MAX_TEXT_BYTES);
    PUT_NUMBERS(out, size);
    g_byte_array_append(out, data, size);
}

static inline void put_text(GByteArray *out, const char *text)
{
    put_bytes(out, text, text != NULL ? strlen(text) : 0);
}

static inline struct fields fields_of(const GByteArray *in)
{
    return in->len > 0 ? (struct fields){in->data, in->data + in->len, NULL} : (struct fields){0};
}

static inline bool fields_require(struct fields *fields, bool holds, const char *fault)
{
    if (!holds && fields->fault == NULL)
        fields->fault = fault;
    return fields->fault == NULL;
}

static inline uint64_t take_number(struct fields *fields)
{
    uint64_t value = 0;
    if (fields->at == fields->end)
        return 0;
    const uint8_t *next = trace_get_varint(fields->at, fields->end, &value);
    fields_require(fields, next != NULL, "a number is cut short");
    fields->at = next != NULL ? next : fields->end;
    return value;
}

static inline uint64_t take_at_most(struct fields *fields, uint64_t most)
{
    uint64_t value = take_number(fields);
    return fields_require(fields, value <= most, "a value is out of range") ? value : 0;
}

static inline uint32_t take_u32(struct fields *fields)
{
    return (uint32_t)take_at_most(fields, UINT32_MAX);
}

/* An address, or a length of address space. */
static inline uint64_t take_extent(struct fields *fields)
{
    return take_at_most(fields, TRACE_ADDRESS_LIMIT);
}

/* A "+1" field: 0 wraps round to UNKNOWN. */
static inline uint64_t take_optional(struct fields *fields)
{
    return take_number(fields) - 1;
}

/* The number of something, of which `last` have been defined; or 0. */
static inline uint32_t take_id(struct fields *fields, uint32_t last)
{
    uint64_t id = take_number(fields);
    return fields_require(fields, id <= last, "it names something undefined") ? (uint32_t)id : 0;
}

static inline struct field_bytes take_bytes(struct fields *fields)
{
    uint64_t size = take_at_most(fields, TRACE_MAX_TEXT_BYTES);
    if (!fields_require(fields, size <= (uint64_t)(fields->end - fields->at),
                        "a text is cut short"))
        return (struct field_bytes){"", 0};
    fields->at += size;
    return (struct field_bytes){(const char *)fields->at - size, size};
}

/* Stores a text in `out`, with `separator` for each NUL inside it, and returns its characters. */
static inline const char *take_text(struct fields *fields, GString *out, char separator)
{
    struct field_bytes bytes = take_bytes(fields);
    while (bytes.size > 0 && bytes.data[bytes.size - 1] == '\0')
        bytes.size--;
    g_string_set_size(out, bytes.size);
    for (size_t i = 0; i < bytes.size; i++)
        out->str[i] = bytes.data[i] != '\0' ? bytes.data[i] : separator;
    return out->str;
}

#endif
