#include "common/trace/reader.h"

#include "common/trace/codecs.h"
#include "common/trace/heap_decoder.h"
#include "common/trace/snapshot_parts.h"

struct trace_reader {
    const struct trace_file *file;
    struct trace_chunk chunk;
    uint64_t chunk_offset;
    struct heap_decoder decoder;
    struct definitions definitions;
    struct snapshot_parts parts;
    struct trace_record record; /* its process and thread are the current ones */
    struct codec_state state;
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
    record->id = ++reader->snapshots;
    record->snapshot = snapshot_parts_finish(&reader->parts);
    fields_require(fields, record->id <= reader->file->index->len, "a snapshot is not indexed");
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
        take_definition(fields, tag, &reader->definitions);
        reader->state.last_stack = reader->definitions.code.stacks->len - 1;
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
    bool in_snapshot = tag == TRACE_REGION || tag == TRACE_PAGES || tag == TRACE_SNAPSHOT_DONE;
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
