/* Encodes records into chunks and appends those to the trace (schema/trace_format.h).
 *
 * After a failed write it discards everything and keeps the cause in `error`, so that callers need
 * not check each record. One thread only.
 */
#ifndef COMMON_TRACE_WRITER_H
#define COMMON_TRACE_WRITER_H

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#include "schema/trace_codec.h"
#include "schema/trace_format.h"

/* A chunk is closed once a section passes this. A section has room for one more record. */
enum { WRITER_CHUNK_BYTES = 256 << 10 };

struct writer {
    uint8_t *next_record, *next_address;
    uint64_t last_address;
    uint8_t *records, *first_record, *addresses;
    uint32_t process, thread; /* current in the trace */
    uint64_t time_us;
    uint64_t file_bytes;
    int error; /* an errno */
    int fd;
    uint32_t sequence;
    /* Definitions so far: each count is the number of the latest. */
    uint32_t module_count, symbol_count, process_count, fork_count, snapshot_count;
    GByteArray *index, *body, *chunk;
    struct ZSTD_CCtx_s *compressor;
};

/* Takes over `fd` and writes the file's header. */
struct writer *writer_new(int fd, pid_t root_pid, const char *session);

/* Writes the chunk in hand, if it holds anything. */
void writer_flush(struct writer *writer);

/* Writes TRACE_END, closes the file and frees the writer. Returns 0 or an errno. */
int writer_finish(struct writer *writer, const char *reason);

/* Each writes a record only if it changes something. Thread 0 leaves the thread as it is. */
void writer_select(struct writer *writer, uint32_t process, uint32_t thread);
void writer_set_time(struct writer *writer, uint64_t time_ns);

/* A sized record: fields first, then writer_end. Records do not nest. */
void writer_number(struct writer *writer, uint64_t value);
void writer_text(struct writer *writer, const void *text, size_t size);
void writer_end(struct writer *writer, enum trace_tag tag);

/* WRITER_NUMBERS(writer, a, b, c) adds several fields. */
#define WRITER_NUMBERS(writer, ...) \
    writer_numbers(writer, (const uint64_t[]){__VA_ARGS__}, \
                   sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))
void writer_numbers(struct writer *writer, const uint64_t *values, size_t count);

void writer_string(struct writer *writer, const char *text);
void writer_note(struct writer *writer, uint32_t process, enum trace_note_kind kind,
                 const char *text);

/* Adds an index entry to the chunk in hand. */
void writer_index(struct writer *writer, const uint64_t fields[5]);

/* Heap records: writer_tag, then the fields, then writer_heap_done. */

static inline void writer_tag(struct writer *writer, enum trace_tag tag)
{
    *writer->next_record++ = (uint8_t)tag;
}

static inline void writer_field(struct writer *writer, uint64_t value)
{
    writer->next_record = trace_put_varint(writer->next_record, value);
}

static inline void writer_address(struct writer *writer, uint64_t address)
{
    uint64_t packed = trace_pack_address(writer->last_address, address);
    writer->last_address = address;
    writer->next_address = trace_put_varint(writer->next_address, packed);
}

static inline void writer_heap_done(struct writer *writer)
{
    if (G_UNLIKELY(writer->next_record - writer->records >= WRITER_CHUNK_BYTES))
        writer_flush(writer);
}

#endif
