#include "common/trace/reader.h"

#include <elf.h>

#include "common/trace/heap_decoder.h"
#include "common/trace/snapshot_parts.h"

enum { RECORD_TEXTS = 5, MIN_PAGE_BYTES = 4096, MAX_PAGE_BYTES = 1 << 20 };

struct trace_reader {
    const struct trace_file *file;
    struct trace_chunk chunk;
    uint64_t chunk_offset;
    struct heap_decoder decoder;
    struct definitions definitions;
    struct snapshot_parts parts;
    struct trace_record record; /* its process and thread are the current ones */
    GString *texts[RECORD_TEXTS];
    GArray *page_bytes; /* uint32_t, by process; 0 once it has ended */
    uint32_t running, forks, snapshots;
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
    for (size_t i = 0; i < RECORD_TEXTS; i++)
        reader->texts[i] = g_string_new(NULL);
    reader->page_bytes = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(uint32_t)), 1);
    return reader;
}

void trace_reader_free(struct trace_reader *reader)
{
    if (reader == NULL)
        return;
    trace_chunk_clear(&reader->chunk);
    definitions_clear(&reader->definitions);
    snapshot_parts_clear(&reader->parts);
    for (size_t i = 0; i < RECORD_TEXTS; i++)
        g_string_free(reader->texts[i], TRUE);
    g_array_unref(reader->page_bytes);
    g_free(reader->damage);
    g_free(reader);
}

static uint32_t *current_page_bytes(const struct trace_reader *reader)
{
    return &g_array_index(reader->page_bytes, uint32_t, reader->record.process);
}

static bool require_process(struct fields *fields, const struct trace_reader *reader)
{
    return fields_require(fields, *current_page_bytes(reader) != 0,
                          "a record belongs to no running process");
}

static uint32_t last_stack(const struct trace_reader *reader)
{
    return reader->definitions.code.stacks->len - 1;
}

static void take_process(struct fields *fields, struct trace_reader *reader)
{
    struct trace_process *image = &reader->record.image;
    image->pid = take_u32(fields);
    image->parent = take_id(fields, reader->page_bytes->len - 1);
    image->fork = take_id(fields, reader->forks);
    image->flags = take_u32(fields);
    image->pointer_bytes = take_u32(fields);
    image->page_bytes = take_at_most(fields, MAX_PAGE_BYTES);
    image->command = take_text(fields, reader->texts[0], ' ');
    image->executable = take_text(fields, reader->texts[1], '?');
    image->allocator = take_text(fields, reader->texts[2], '?');
    image->allocator_path = take_text(fields, reader->texts[3], '?');
    image->allocator_settings = take_text(fields, reader->texts[4], '\n');
    image->windows.floor = take_extent(fields);
    image->windows.mmap_base = take_extent(fields);
    image->windows.fallback_base = take_extent(fields);
    image->windows.top = take_extent(fields);
    if (reader->file->header.version == 1) {
        image->machine = image->pointer_bytes == 4 ? EM_386 : EM_X86_64;
        image->coverage = trace_coverage_from_flags(image->flags);
        image->sample_rate = 1;
    } else {
        image->machine = take_u32(fields);
        image->coverage = take_at_most(fields, TRACE_COVERAGE_NONE);
        image->sample_rate = take_u32(fields);
        fields_require(fields, image->sample_rate > 0, "a sample rate is impossible");
    }

    uint32_t page = image->page_bytes;
    fields_require(fields, page >= MIN_PAGE_BYTES && (page & (page - 1)) == 0,
                   "a page size is impossible");
    fields_require(fields, image->pointer_bytes == 4 || image->pointer_bytes == 8,
                   "a pointer size is impossible");
    fields_require(fields, ++reader->running <= TRACE_MAX_RUNNING_PROCESSES,
                   "it has too many processes at once");
    if (!fields_require(fields, reader->page_bytes->len <= TRACE_MAX_PROCESSES,
                        "it has too many processes"))
        return;
    reader->record.id = reader->record.process = reader->page_bytes->len;
    reader->record.thread = image->pid;
    g_array_append_val(reader->page_bytes, page);
}

static void take_mapping(struct fields *fields, struct trace_reader *reader, enum trace_tag tag)
{
    struct trace_mapping *call = &reader->record.mapping;
    *call = (struct trace_mapping){.stack = take_id(fields, last_stack(reader))};
    call->origin = take_at_most(fields, TRACE_ORIGIN_ALLOCATOR);
    call->address = take_extent(fields);
    call->size = take_at_most(fields, TRACE_ADDRESS_LIMIT - (tag == TRACE_BRK ? 0 : call->address));
    if (tag == TRACE_MMAP || tag == TRACE_MPROTECT)
        call->prot = take_u32(fields);
    if (tag == TRACE_MADVISE)
        call->advice = take_u32(fields);
    if (tag == TRACE_MREMAP) {
        call->new_address = take_extent(fields);
        call->new_size = take_at_most(fields, TRACE_ADDRESS_LIMIT - call->new_address);
    }
    if (tag == TRACE_MMAP || tag == TRACE_MREMAP)
        call->flags = take_u32(fields);
}

static void take_failure(struct fields *fields, struct trace_reader *reader)
{
    struct trace_failure *failure = &reader->record.failure;
    failure->stack = take_id(fields, last_stack(reader));
    failure->call = take_at_most(fields, TRACE_FAILED_BRK);
    failure->size = take_number(fields);
    failure->error = take_u32(fields);
    /* These two are whatever the program passed, perhaps negative. */
    failure->prot = (uint32_t)take_number(fields);
    failure->flags = (uint32_t)take_number(fields);
    failure->address_limit = take_optional(fields);
    failure->data_limit = take_optional(fields);
}

static void take_pool(struct fields *fields, struct trace_reader *reader)
{
    struct trace_pool *pool = &reader->record.pool;
    pool->stack = take_id(fields, last_stack(reader));
    pool->action = take_u32(fields);
    pool->pool = take_number(fields);
    pool->address = take_number(fields);
    pool->size = take_number(fields);
    pool->name = take_text(fields, reader->texts[0], '?');
}

static void finish_snapshot(struct fields *fields, struct trace_reader *reader)
{
    struct trace_record *record = &reader->record;
    record->tag = TRACE_SNAPSHOT;
    record->id = ++reader->snapshots;
    record->snapshot = snapshot_parts_finish(&reader->parts);
    fields_require(fields, record->id <= reader->file->index->len, "a snapshot is not indexed");
}

/* Takes a record of the current process. Returns whether it gives the caller one. */
static bool take_event(struct fields *fields, struct trace_reader *reader, enum trace_tag tag)
{
    struct trace_record *record = &reader->record;
    switch (tag) {
    case TRACE_FORK:
        record->id = ++reader->forks;
        return fields_require(fields, record->id <= TRACE_MAX_PROCESSES, "it has too many forks");
    case TRACE_PROCESS_END:
        record->process_end.ended_by = take_at_most(fields, TRACE_ENDED_RUNNING);
        record->process_end.exit_status = take_optional(fields);
        record->process_end.complete = take_at_most(fields, 1);
        *current_page_bytes(reader) = 0;
        reader->running--;
        return true;
    case TRACE_THREAD_END:
        return true;
    case TRACE_MMAP:
    case TRACE_MUNMAP:
    case TRACE_MPROTECT:
    case TRACE_MADVISE:
    case TRACE_MREMAP:
    case TRACE_BRK:
        take_mapping(fields, reader, tag);
        return true;
    case TRACE_FAILURE:
        take_failure(fields, reader);
        return true;
    case TRACE_SAMPLE:
        record->sample.virtual_bytes = take_extent(fields);
        record->sample.private_bytes = take_extent(fields);
        record->sample.resident_bytes = take_extent(fields);
        return true;
    case TRACE_POOL:
        take_pool(fields, reader);
        return true;
    case TRACE_SNAPSHOT:
        take_snapshot(fields, &reader->parts, *current_page_bytes(reader));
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
        return fields_require(fields, false, "a record is of an unknown kind");
    }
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
        return false;
    case TRACE_PROCESS:
        take_process(fields, reader);
        return true;
    case TRACE_NOTE:
        record->note.process = take_id(fields, reader->page_bytes->len - 1);
        record->note.kind = take_u32(fields);
        record->note.text = take_text(fields, reader->texts[0], '?');
        return true;
    case TRACE_END:
        record->end_reason = take_text(fields, reader->texts[0], '?');
        reader->ended = true;
        return true;
    default:
        if (tag >= TRACE_FIRST_OPTIONAL && tag != TRACE_POOL)
            return false;
        return require_process(fields, reader) && take_event(fields, reader, tag);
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
    size_t count = heap_decode(&reader->decoder, last_stack(reader));
    if (count == 0)
        return false;
    if (*current_page_bytes(reader) == 0)
        return require_process(in, reader);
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
        reader->record.process = take_id(in, reader->page_bytes->len - 1);
    else
        fields_require(in, false, "a record is of an unknown kind");
    return false;
}

static struct fields section_fields(const GByteArray *section)
{
    return section->len > 0 ? (struct fields){section->data, section->data + section->len, NULL}
                            : (struct fields){0};
}

static void take_chunk_state(struct fields *in, struct trace_reader *reader)
{
    reader->record.process = take_id(in, reader->page_bytes->len - 1);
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
    reader->decoder.records = section_fields(reader->chunk.records);
    reader->decoder.addresses = section_fields(reader->chunk.addresses);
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
