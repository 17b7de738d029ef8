#include "common/trace/reader.h"

#include "common/trace/codecs.h"
#include "common/trace/snapshot_parts.h"

/* Decodes runs of heap records, which are nearly all of a trace. */
struct heap_decoder {
    struct fields records, addresses; /* the rest of the current chunk's two sections */
    uint64_t address;                 /* the last one taken */
    uint64_t time_ns;
    struct trace_heap_event events[HEAP_BATCH_EVENTS];
};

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

/* Takes heap records and TRACE_TIME until the batch is full or something else comes, and returns
 * how many `events` that gave. A bad record ends the batch and sets `records.fault`. */
static __attribute__((noinline)) size_t heap_decode(struct heap_decoder *decoder,
                                                    uint32_t last_stack)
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

struct trace_reader {
    const struct trace_file *file;
    struct trace_chunk chunk;
    uint64_t chunk_offset;
    struct heap_decoder decoder;
    struct definitions definitions;
    struct snapshot_parts parts;
    struct trace_record record; /* its process and thread are the current ones */
    struct codec_state state;
    struct writer *definitions_copy; /* or NULL */
    uint32_t snapshots;
    bool ended, finished;
    char *damage;
};

struct trace_reader *trace_reader_new(struct trace_file *file)
{
    struct trace_reader *reader = g_new0(struct trace_reader, 1);
    reader->file = file;
    trace_chunk_init(&reader->chunk);
    definitions_init(&reader->definitions);
    snapshot_parts_init(&reader->parts);
    codec_state_init(&reader->state, file->header.version);
    return reader;
}

void trace_reader_free(struct trace_reader *reader)
{
    if (reader == NULL)
        return;
    trace_chunk_clear(&reader->chunk);
    definitions_clear(&reader->definitions);
    snapshot_parts_clear(&reader->parts);
    codec_state_clear(&reader->state);
    g_free(reader->damage);
    g_free(reader);
}

static void finish_snapshot(struct fields *fields, struct trace_reader *reader)
{
    struct trace_record *record = &reader->record;
    record->tag = TRACE_SNAPSHOT;
    record->snapshot = snapshot_parts_finish(&reader->parts);
    const GArray *index = reader->file->index;
    if (fields_require(fields, reader->snapshots < index->len, "a snapshot is not indexed"))
        record->id = g_array_index(index, struct trace_index_entry, reader->snapshots++).snapshot;
}

void trace_reader_copy_definitions(struct trace_reader *reader, struct writer *out)
{
    reader->definitions_copy = out;
}

static void define(struct fields *fields, struct trace_reader *reader, enum trace_tag tag)
{
    const uint8_t *body = fields->at;
    take_definition(fields, tag, &reader->definitions);
    reader->state.last_stack = reader->definitions.code.stacks->len - 1;
    struct writer *out = reader->definitions_copy;
    if (out == NULL || fields->fault != NULL)
        return;
    g_byte_array_append(out->body, body, (guint)(fields->end - body));
    writer_end(out, tag);
    out->state.last_stack = reader->state.last_stack;
}

/* Takes the body of a sized record. Returns whether it gives the caller one. */
static bool take_body(struct fields *fields, struct trace_reader *reader, enum trace_tag tag)
{
    struct trace_record *record = &reader->record;
    record->tag = tag;
    switch (tag) {
    case TRACE_MODULE:
    case TRACE_SYMBOL:
    case TRACE_FRAME:
    case TRACE_FRAME_NAME:
    case TRACE_STACK:
    case TRACE_SCRIPT_FRAME:
    case TRACE_SCRIPT_STACK:
        define(fields, reader, tag);
        return false;
    case TRACE_SNAPSHOT:
        take_snapshot(fields, &reader->parts,
                      require_process(fields, &reader->state, record->process));
        return false;
    case TRACE_REGION:
        take_region(fields, &reader->parts, &reader->definitions);
        return false;
    case TRACE_PAGES:
        take_pages(fields, &reader->parts);
        return false;
    case TRACE_ALLOCATOR_STATE:
        take_allocator_state(fields, &reader->parts);
        return false;
    case TRACE_SLAB_STATE:
        slab_state_free(reader->parts.slab_state);
        reader->parts.slab_state = take_slab_state(fields);
        return false;
    case TRACE_SLAB_PAGES:
        take_slab_pages(fields, reader->parts.slab_state);
        return false;
    case TRACE_SNAPSHOT_DONE:
        finish_snapshot(fields, reader);
        return true;
    default:
        reader->ended = tag == TRACE_END;
        return codec_take(fields, record, &reader->state);
    }
}

static bool take_sized(struct fields *in, struct trace_reader *reader, enum trace_tag tag)
{
    uint64_t size = take_number(in);
    fields_require(in, size <= TRACE_MAX_RECORD_BYTES, "a record passes the limit of 1 MiB");
    if (!fields_require(in, size <= (uint64_t)(in->end - in->at), "a record is cut short"))
        return false;
    struct fields body = {in->at, in->at + size, NULL};
    in->at += size;
    bool given = take_body(&body, reader, tag);
    in->fault = body.fault;
    return given && body.fault == NULL;
}

static bool take_heap_batch(struct fields *in, struct trace_reader *reader)
{
    size_t count = heap_decode(&reader->decoder, reader->state.last_stack);
    if (count == 0 || require_process(in, &reader->state, reader->record.process) == 0)
        return false;
    reader->record.tag = TRACE_MALLOC;
    reader->record.heap = (struct trace_heap_batch){reader->decoder.events, count};
    return true;
}

/* Takes one record, or one batch. Returns whether it gives the caller one. */
static bool take_record(struct fields *in, struct trace_reader *reader)
{
    enum trace_tag tag = *in->at;
    bool in_snapshot = tag == TRACE_REGION || tag == TRACE_PAGES || tag == TRACE_ALLOCATOR_STATE ||
                       tag == TRACE_SLAB_STATE || tag == TRACE_SLAB_PAGES ||
                       tag == TRACE_SNAPSHOT_DONE;
    fields_require(in, !reader->ended, "records follow its end");
    if (!fields_require(in, in_snapshot == reader->parts.open, "a snapshot is out of order"))
        return false;
    if ((tag >= TRACE_FREE && tag <= TRACE_RESIZE_FREED) || tag == TRACE_TIME)
        return take_heap_batch(in, reader);

    in->at++;
    if (!fields_require(in, in->at < in->end, "a record is cut short"))
        return false;
    if (tag >= TRACE_FIRST_SIZED)
        return take_sized(in, reader, tag);
    if (tag == TRACE_THREAD)
        reader->record.thread = take_u32(in);
    else if (tag == TRACE_SWITCH)
        reader->record.process = take_id(in, reader->state.page_bytes->len - 1);
    else
        fields_require(in, false, "a record is of an unknown kind");
    return false;
}

static void take_chunk_state(struct fields *in, struct trace_reader *reader)
{
    reader->record.process = take_id(in, reader->state.page_bytes->len - 1);
    reader->record.thread = take_u32(in);
    uint64_t time_ns = take_at_most(in, INT64_MAX / 1000) * 1000;
    if (fields_require(in, time_ns >= reader->decoder.time_ns, "its clock runs backwards"))
        reader->decoder.time_ns = time_ns;
    reader->decoder.address = 0;
}

static void next_chunk(struct trace_reader *reader)
{
    reader->chunk_offset = reader->chunk.next_offset;
    const char *fault = trace_chunk_read(&reader->chunk, reader->file);
    reader->decoder.records = fields_of(reader->chunk.records);
    reader->decoder.addresses = fields_of(reader->chunk.addresses);
    reader->decoder.records.fault = fault;
    if (reader->file->header.version > 1)
        take_chunk_state(&reader->decoder.records, reader);
}

static char *describe_ending(const struct trace_reader *reader)
{
    const struct trace_file *file = reader->file;
    const char *fault = reader->decoder.records.fault;
    if (fault != NULL)
        return g_strdup_printf("in the chunk at byte %" G_GUINT64_FORMAT ", %s",
                               reader->chunk_offset, fault);
    if (file->damage != NULL)
        return g_strdup(file->damage);
    if (reader->ended || file->growing)
        return NULL;
    return g_strdup_printf("it stops at byte %" G_GUINT64_FORMAT ", before its end record",
                           file->sound_end);
}

const struct trace_record *trace_reader_next(struct trace_reader *reader)
{
    struct fields *in = &reader->decoder.records;
    const struct fields *addresses = &reader->decoder.addresses;
    while (!reader->finished && in->fault == NULL) {
        if (in->at != in->end) {
            if (!take_record(in, reader))
                continue;
            reader->record.time_ns = reader->decoder.time_ns;
            return &reader->record;
        }
        if (!fields_require(in, addresses->at == addresses->end, "addresses are left over") ||
            reader->chunk.next_offset == reader->file->sound_end)
            break;
        next_chunk(reader);
    }
    if (!reader->finished)
        reader->damage = describe_ending(reader);
    reader->finished = true;
    return NULL;
}

const char *trace_reader_damage(const struct trace_reader *reader)
{
    return reader->damage;
}

const struct trace_code *trace_reader_code(const struct trace_reader *reader)
{
    return &reader->definitions.code;
}

double trace_reader_progress(const struct trace_reader *reader)
{
    return (double)reader->chunk_offset / (double)reader->file->sound_end;
}
