#include "common/trace/writer.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "common/trace/file.h"
#include "common/trace/snapshot_parts.h"

enum {
    COMPRESSION_LEVEL = 1,
    HURRIED_HASH_BITS = 6,
    HURRIED_CHUNKS = 15,
    FAST_CHUNK_US = 20000,
    CHUNK_BYTES = 256 << 10, /* a section holds this and one more record */
    RECORD_CAPACITY = CHUNK_BYTES + TRACE_MAX_RECORD_BYTES + 64,
    /* Every address comes with at least a tag. */
    ADDRESS_CAPACITY = (CHUNK_BYTES + 1) * TRACE_MAX_VARINT_BYTES,
};

static void append(struct writer *writer, const uint8_t *bytes, size_t size)
{
    while (size > 0 && writer->error == 0) {
        ssize_t written = write(writer->fd, bytes, size);
        if (written < 0) {
            writer->error = errno == EINTR ? 0 : errno;
            continue;
        }
        bytes += written;
        size -= (size_t)written;
        writer->file_bytes += (size_t)written;
    }
}

static uint32_t checksum(const void *bytes, size_t size)
{
    return (uint32_t)crc32(0, bytes, (unsigned)size);
}

static void open_chunk(struct writer *writer)
{
    g_byte_array_set_size(writer->index, 0);
    writer->next_address = writer->addresses;
    writer->last_address = 0;
    writer->opened_us = writer->time_us;
    uint8_t *out = trace_put_varint(writer->records, writer->process);
    out = trace_put_varint(out, writer->thread);
    writer->first_record = writer->next_record = trace_put_varint(out, writer->time_us);
}

struct writer *writer_new_like(int fd, const struct trace_header *header)
{
    struct writer *writer = g_new0(struct writer, 1);
    writer->fd = fd;
    writer->records = g_malloc(RECORD_CAPACITY);
    writer->chunk_end = writer->records + CHUNK_BYTES;
    writer->addresses = g_malloc(ADDRESS_CAPACITY);
    codec_state_init(&writer->state, TRACE_VERSION);
    writer->paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    writer->limits_noted = g_hash_table_new(g_str_hash, g_str_equal);
    writer->index = g_byte_array_new();
    writer->body = g_byte_array_new();
    writer->chunk = g_byte_array_new();
    writer->compressor = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    open_chunk(writer);
    append(writer, (const uint8_t *)header, sizeof *header);
    return writer;
}

struct writer *writer_new(int fd, uint32_t root_pid, const char *session)
{
    struct trace_header header = {
        .version = TRACE_VERSION,
        .root_pid = root_pid,
        .started_at_ns = (uint64_t)g_get_real_time() * 1000,
    };
    memcpy(header.magic, TRACE_MAGIC, sizeof header.magic);
    memcpy(header.session, session, strnlen(session, sizeof header.session));
    header.crc = checksum(&header, offsetof(struct trace_header, crc));
    return writer_new_like(fd, &header);
}

void writer_copy_chunks(struct writer *writer, int fd, uint64_t start, uint64_t end)
{
    struct trace_chunk_header header;
    for (; start < end && writer->error == 0; start += sizeof header + writer->chunk->len) {
        if (trace_chunk_load(fd, start, &header, writer->chunk) != NULL) {
            writer->error = EBADMSG;
            return;
        }
        header.sequence = writer->chunks++;
        header.crc = checksum(&header, offsetof(struct trace_chunk_header, crc));
        append(writer, (const uint8_t *)&header, sizeof header);
        append(writer, writer->chunk->data, writer->chunk->len);
    }
}

void writer_move(struct writer *writer, const struct writer *other)
{
    writer->fd = other->fd;
    writer->file_bytes = other->file_bytes;
    writer->chunks = other->chunks;
}

/* Returns the size that the section has in the chunk. */
static uint32_t add_section(struct writer *writer, const uint8_t *bytes, size_t size, bool hurried)
{
    INVARIANT(ZSTD_compressBound(size) <= TRACE_MAX_SECTION_BYTES);
    if (size == 0)
        return 0;
    size_t used = writer->chunk->len, bound = ZSTD_compressBound(size);
    g_byte_array_set_size(writer->chunk, (guint)(used + bound));
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_hashLog, hurried ? HURRIED_HASH_BITS : 0);
    size_t packed =
        ZSTD_compress2(writer->compressor, writer->chunk->data + used, bound, bytes, size);
    if (ZSTD_isError(packed)) {
        writer->error = ENOMEM;
        packed = 0;
    }
    g_byte_array_set_size(writer->chunk, (guint)(used + packed));
    return (uint32_t)packed;
}

/* Among records that hardly repeat, looking for short matches takes half the time of compressing
 * and saves a tenth of the file. That is given up for a while when they also come fast. */
static uint32_t add_records(struct writer *writer, size_t size)
{
    bool is_fast = size >= CHUNK_BYTES && writer->time_us - writer->opened_us < FAST_CHUNK_US;
    bool hurried = is_fast && writer->hurried_chunks > 0;
    uint32_t packed = add_section(writer, writer->records, size, hurried);
    if (hurried)
        writer->hurried_chunks--;
    else
        writer->hurried_chunks = packed > size / 3 ? HURRIED_CHUNKS : 0;
    return packed;
}

void writer_flush(struct writer *writer)
{
    if (writer->next_record == writer->first_record)
        return;
    struct trace_chunk_header header = {
        .magic = TRACE_CHUNK_MAGIC,
        .sequence = writer->chunks++,
        .index_bytes = writer->index->len,
        .record_raw_bytes = (uint32_t)(writer->next_record - writer->records),
        .address_raw_bytes = (uint32_t)(writer->next_address - writer->addresses),
    };
    GByteArray *chunk = g_byte_array_set_size(writer->chunk, sizeof header);
    g_byte_array_append(chunk, writer->index->data, writer->index->len);
    header.record_bytes = add_records(writer, header.record_raw_bytes);
    header.address_bytes = add_section(writer, writer->addresses, header.address_raw_bytes, false);
    header.payload_crc = checksum(chunk->data + sizeof header, chunk->len - sizeof header);
    header.crc = checksum(&header, offsetof(struct trace_chunk_header, crc));
    memcpy(chunk->data, &header, sizeof header);
    append(writer, chunk->data, chunk->len);
    open_chunk(writer);
}

bool writer_has_reached(struct writer *writer, uint64_t size_bytes)
{
    ptrdiff_t in_hand =
        (writer->next_record - writer->records) + (writer->next_address - writer->addresses);
    if (writer->file_bytes + (uint64_t)in_hand >= size_bytes)
        writer_flush(writer);
    return writer->file_bytes >= size_bytes;
}

int writer_finish(struct writer *writer, const char *reason)
{
    writer_put(writer, &(struct trace_record){.tag = TRACE_END, .end_reason = reason});
    writer_flush(writer);
    int error = writer->error;
    if (close(writer->fd) != 0 && error == 0)
        error = errno;
    writer_free(writer);
    return error;
}

void writer_free(struct writer *writer)
{
    codec_state_clear(&writer->state);
    g_hash_table_unref(writer->paths);
    g_hash_table_unref(writer->limits_noted);
    ZSTD_freeCCtx(writer->compressor);
    g_byte_array_unref(writer->index);
    g_byte_array_unref(writer->body);
    g_byte_array_unref(writer->chunk);
    g_free(writer->records);
    g_free(writer->addresses);
    g_free(writer);
}

/* The state that the record sets must be stored first, since the next chunk may open with it. */
static void add_record(struct writer *writer, enum trace_tag tag, uint64_t value,
                       const uint8_t *body)
{
    *writer->next_record = (uint8_t)tag;
    writer->next_record = trace_put_varint(writer->next_record + 1, value);
    if (body != NULL)
        writer->next_record = mempcpy(writer->next_record, body, value);
    if (writer->next_record >= writer->chunk_end)
        writer_flush(writer);
}

void writer_select(struct writer *writer, uint32_t process, uint32_t thread)
{
    INVARIANT(process < writer->state.page_bytes->len);
    if (process != 0 && process != writer->process) {
        writer->process = process;
        add_record(writer, TRACE_SWITCH, process, NULL);
    }
    if (thread != 0 && thread != writer->thread) {
        writer->thread = thread;
        add_record(writer, TRACE_THREAD, thread, NULL);
    }
}

void writer_set_time(struct writer *writer, uint64_t time_ns)
{
    if (time_ns / 1000 <= writer->time_us)
        return;
    uint64_t step_us = time_ns / 1000 - writer->time_us;
    writer->time_us += step_us;
    add_record(writer, TRACE_TIME, step_us, NULL);
}

void writer_end(struct writer *writer, enum trace_tag tag)
{
    INVARIANT(tag >= TRACE_FIRST_SIZED && writer->body->len <= TRACE_MAX_RECORD_BYTES);
    add_record(writer, tag, writer->body->len, writer->body->data);
    g_byte_array_set_size(writer->body, 0);
}

bool writer_allows(struct writer *writer, bool fits, const char *limit)
{
    if (fits || !g_hash_table_add(writer->limits_noted, (char *)limit))
        return fits;
    g_autofree char *text =
        g_strdup_printf("The trace has reached its limit of %s. Record less at a time.", limit);
    writer_put(writer,
               &(struct trace_record){.tag = TRACE_NOTE, .note = {0, TRACE_NOTE_DEGRADED, text}});
    return false;
}

/* The reader's own decoder judges each record, so the two cannot disagree. */
uint32_t writer_put(struct writer *writer, const struct trace_record *record)
{
    INVARIANT(writer->body->len == 0);
    writer_set_time(writer, record->time_ns);
    writer_select(writer, record->process, record->thread);
    if (record->tag == TRACE_SNAPSHOT)
        return put_snapshot(writer, record->snapshot);

    codec_put(writer->body, record);
    struct fields fields = fields_of(writer->body);
    struct trace_record taken = {
        .tag = record->tag, .id = 1, .process = writer->process, .thread = writer->thread};
    if (!codec_take(&fields, &taken, &writer->state)) {
        g_byte_array_set_size(writer->body, 0);
        writer_allows(writer, record->tag != TRACE_PROCESS && record->tag != TRACE_FORK,
                      "processes, so some are missing or incomplete");
        return 0;
    }
    writer->process = taken.process;
    writer->thread = taken.thread;
    writer_end(writer, record->tag);
    return taken.id;
}
