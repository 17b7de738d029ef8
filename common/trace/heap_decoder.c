#include "common/trace/heap_decoder.h"

/* A position in a section. It is kept in registers, so nothing here takes its address for long. */
struct position {
    const uint8_t *at, *end;
    bool bad;
};

/* Unlike a sized record's, these fields may not be missing. */
static inline __attribute__((always_inline)) uint64_t next_number(struct position *in)
{
    if (G_LIKELY(in->end - in->at >= 2)) {
        uint64_t low = in->at[0], high = in->at[1];
        if (G_LIKELY((low & high) < 0x80)) {
            /* One byte or two, without a branch: which it is cannot be predicted. */
            uint64_t more = low >> 7;
            in->at += 1 + more;
            return (low & 0x7f) | ((high << 7) & -more);
        }
    }
    uint64_t value = 0;
    const uint8_t *next = trace_get_varint(in->at, in->end, &value);
    in->bad |= next == NULL;
    in->at = next != NULL ? next : in->end;
    return value;
}

static inline __attribute__((always_inline)) void
decode_allocation(struct position *in, struct trace_heap_event *event, uint32_t last_stack)
{
    uint64_t stack = next_number(in);
    event->stack = (uint32_t)stack;
    event->size = next_number(in);
    event->slack = next_number(in);
    uint64_t alignment_log2 = event->tag == TRACE_ALIGNED ? next_number(in) : 0;
    event->alignment_log2 = (uint8_t)alignment_log2;
    in->bad |= (stack > last_stack) | (alignment_log2 > 63) |
               ((event->size | event->slack) >= TRACE_ADDRESS_LIMIT);
}

size_t heap_decode(struct heap_decoder *decoder, uint32_t last_stack)
{
    enum {
        ALLOCATING =
            1 << TRACE_MALLOC | 1 << TRACE_CALLOC | 1 << TRACE_ALIGNED | 1 << TRACE_RESIZED,
    };
    struct position in = {decoder->records.at, decoder->records.end, false};
    struct position addresses = {decoder->addresses.at, decoder->addresses.end, false};
    uint64_t address = decoder->address;
    size_t count = 0;

    while (count < HEAP_BATCH_EVENTS && in.at < in.end && !in.bad) {
        uint8_t tag = *in.at;
        if (G_UNLIKELY(tag < TRACE_FREE || tag > TRACE_RESIZE_FREED)) {
            if (tag != TRACE_TIME)
                break;
            in.at++;
            uint64_t step_us = next_number(&in);
            in.bad |= step_us > (INT64_MAX - decoder->time_ns) / 1000;
            decoder->time_ns += in.bad ? 0 : step_us * 1000;
            continue;
        }
        in.at++;
        struct trace_heap_event *event = &decoder->events[count];
        event->tag = tag;
        event->time_ns = decoder->time_ns;
        event->address = 0;
        if (G_LIKELY(tag <= TRACE_RESIZED)) {
            event->address = address = trace_unpack_address(address, next_number(&addresses));
            in.bad |= addresses.bad | (address >= TRACE_ADDRESS_LIMIT);
        }
        if (ALLOCATING >> tag & 1)
            decode_allocation(&in, event, last_stack);
        count += !in.bad;
    }
    decoder->records.at = in.at;
    decoder->addresses.at = addresses.at;
    decoder->address = address;
    fields_require(&decoder->records, !in.bad, "a heap record is malformed");
    return count;
}
