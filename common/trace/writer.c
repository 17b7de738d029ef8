#include "common/trace/writer.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

enum {
    COMPRESSION_LEVEL = 1,
    RECORD_CAPACITY = WRITER_CHUNK_BYTES + TRACE_MAX_RECORD_BYTES + 64,
    /* Every address comes with at least a tag. */
    ADDRESS_CAPACITY = (WRITER_CHUNK_BYTES + 1) * TRACE_MAX_VARINT_BYTES,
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
    writer->next_record = writer->records;
    writer_field(writer, writer->process);
    writer_field(writer, writer->thread);
    writer_field(writer, writer->time_us);
    writer->first_record = writer->next_record;
}

struct writer *writer_new(int fd, pid_t root_pid, const char *session)
{
    struct writer *writer = g_new0(struct writer, 1);
    writer->fd = fd;
    writer->next_record = writer->records = g_malloc(RECORD_CAPACITY);
    writer->next_address = writer->addresses = g_malloc(ADDRESS_CAPACITY);
    writer->index = g_byte_array_new();
    writer->body = g_byte_array_new();
    writer->chunk = g_byte_array_new();
    writer->compressor = ZSTD_createCCtx();
    open_chunk(writer);

    struct trace_header header = {
        .version = TRACE_VERSION,
        .root_pid = (uint32_t)root_pid,
        .started_at_ns = (uint64_t)g_get_real_time() * 1000,
    };
    memcpy(header.magic, TRACE_MAGIC, sizeof header.magic);
    memcpy(header.session, session, strnlen(session, sizeof header.session));
    header.crc = checksum(&header, offsetof(struct trace_header, crc));
    append(writer, (const uint8_t *)&header, sizeof header);
    return writer;
}

/* Returns the size that the section has in the chunk. */
static uint32_t add_section(struct writer *writer, const uint8_t *bytes, size_t size)
{
    if (size == 0)
        return 0;
    size_t used = writer->chunk->len, bound = ZSTD_compressBound(size);
    g_byte_array_set_size(writer->chunk, (guint)(used + bound));
    size_t packed = ZSTD_compressCCtx(writer->compressor, writer->chunk->data + used, bound, bytes,
                                      size, COMPRESSION_LEVEL);
    if (ZSTD_isError(packed)) {
        writer->error = ENOMEM;
        packed = 0;
    }
    g_byte_array_set_size(writer->chunk, (guint)(used + packed));
    return (uint32_t)packed;
}

void writer_flush(struct writer *writer)
{
    if (writer->next_record == writer->first_record)
        return;
    struct trace_chunk_header header = {
        .magic = TRACE_CHUNK_MAGIC,
        .sequence = writer->sequence++,
        .index_bytes = writer->index->len,
        .record_raw_bytes = (uint32_t)(writer->next_record - writer->records),
        .address_raw_bytes = (uint32_t)(writer->next_address - writer->addresses),
    };
    GByteArray *chunk = g_byte_array_set_size(writer->chunk, sizeof header);
    g_byte_array_append(chunk, writer->index->data, writer->index->len);
    header.record_bytes = add_section(writer, writer->records, header.record_raw_bytes);
    header.address_bytes = add_section(writer, writer->addresses, header.address_raw_bytes);
    header.payload_crc = checksum(chunk->data + sizeof header, chunk->len - sizeof header);
    header.crc = checksum(&header, offsetof(struct trace_chunk_header, crc));
    memcpy(chunk->data, &header, sizeof header);
    append(writer, chunk->data, chunk->len);
    open_chunk(writer);
}

int writer_finish(struct writer *writer, const char *reason)
{
    writer_string(writer, reason);
    writer_end(writer, TRACE_END);
    writer_flush(writer);
    int error = writer->error;
    if (close(writer->fd) != 0 && error == 0)
        error = errno;
    ZSTD_freeCCtx(writer->compressor);
    g_byte_array_unref(writer->index);
    g_byte_array_unref(writer->body);
    g_byte_array_unref(writer->chunk);
    g_free(writer->records);
    g_free(writer->addresses);
    g_free(writer);
    return error;
}

static void put_short_record(struct writer *writer, enum trace_tag tag, uint64_t value)
{
    writer_tag(writer, tag);
    writer_field(writer, value);
    writer_heap_done(writer);
}

void writer_select(struct writer *writer, uint32_t process, uint32_t thread)
{
    if (process != writer->process) {
        writer->process = process;
        put_short_record(writer, TRACE_SWITCH, process);
    }
    if (thread != 0 && thread != writer->thread) {
        writer->thread = thread;
        put_short_record(writer, TRACE_THREAD, thread);
    }
}

void writer_set_time(struct writer *writer, uint64_t time_ns)
{
    if (time_ns / 1000 <= writer->time_us)
        return;
    uint64_t step_us = time_ns / 1000 - writer->time_us;
    writer->time_us += step_us;
    put_short_record(writer, TRACE_TIME, step_us);
}

static void add_varint(GByteArray *array, uint64_t value)
{
    uint8_t bytes[TRACE_MAX_VARINT_BYTES];
    g_byte_array_append(array, bytes, (guint)(trace_put_varint(bytes, value) - bytes));
}

void writer_number(struct writer *writer, uint64_t value)
{
    add_varint(writer->body, value);
}

void writer_numbers(struct writer *writer, const uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_varint(writer->body, values[i]);
}

void writer_text(struct writer *writer, const void *text, size_t size)
{
    size = MIN(size, TRACE_MAX_TEXT_BYTES);
    add_varint(writer->body, size);
    g_byte_array_append(writer->body, text, (guint)size);
}

void writer_string(struct writer *writer, const char *text)
{
    writer_text(writer, text, text != NULL ? strlen(text) : 0);
}

void writer_end(struct writer *writer, enum trace_tag tag)
{
    GByteArray *body = writer->body;
    g_assert(body->len <= TRACE_MAX_RECORD_BYTES);
    writer_tag(writer, tag);
    writer_field(writer, body->len);
    if (body->len > 0)
        writer->next_record = mempcpy(writer->next_record, body->data, body->len);
    g_byte_array_set_size(body, 0);
    writer_heap_done(writer);
}

void writer_note(struct writer *writer, uint32_t process, enum trace_note_kind kind,
                 const char *text)
{
    WRITER_NUMBERS(writer, process, kind);
    writer_string(writer, text);
    writer_end(writer, TRACE_NOTE);
}

void writer_index(struct writer *writer, const uint64_t fields[5])
{
    for (int i = 0; i < 5; i++)
        add_varint(writer->index, fields[i]);
}
