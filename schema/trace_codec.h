/* The encodings of a trace's fields, both ways. See trace_format.h for where they are used. */
#ifndef SCHEMA_TRACE_CODEC_H
#define SCHEMA_TRACE_CODEC_H

#include <stddef.h>
#include <stdint.h>

enum { TRACE_MAX_VARINT_BYTES = 10 };

/* Writes seven bits a byte, lowest first. Returns the byte after the last one written. */
static inline uint8_t *trace_put_varint(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

/* Returns the byte after the varint, or NULL if it runs past `end` or is too long. */
static inline const uint8_t *trace_get_varint(const uint8_t *in, const uint8_t *end,
                                              uint64_t *value)
{
    uint64_t result = 0;
    for (unsigned shift = 0; in < end && shift < 64; shift += 7) {
        uint8_t byte = *in++;
        result |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *value = result;
            return in;
        }
    }
    return NULL;
}

/* The address section holds one varint for each address: its distance from the address before
 * (0 at first), with the sign in bit 1. Bit 0 is clear when the distance is in units of 16 bytes.
 */
static inline uint64_t trace_pack_address(uint64_t previous, uint64_t address)
{
    uint64_t negative = address < previous;
    uint64_t distance = negative ? previous - address : address - previous;
    if (distance % 16 != 0)
        return distance << 2 | negative << 1 | 1;
    return distance / 16 << 2 | negative << 1;
}

static inline uint64_t trace_unpack_address(uint64_t previous, uint64_t packed)
{
    uint64_t distance = packed & 1 ? packed >> 2 : (packed >> 2) * 16;
    return packed & 2 ? previous - distance : previous + distance;
}

#endif
