/* Writes a trace (schema/trace_format.h), and never one that the reader would call damaged.
 *
 * What would pass a limit of the format is left out, and a note in the trace says so. After a
 * failed write it discards everything and keeps the cause in `error`, so that callers need not
 * check each record. One thread only.
 */
#ifndef COMMON_TRACE_WRITER_H
#define COMMON_TRACE_WRITER_H

#include <string.h>

#include "common/trace/code.h"
#include "common/trace/codecs.h"
#include "schema/invariant.h"

/* Callers read only `fd`, `error`, `file_bytes` and `snapshots`, which they may raise. */
struct writer {
    /* A cursor's fields lie apart, or compilers keep them in a vector register, which is slow. */
    uint8_t *next_record, *records, *first_record;
    uint8_t *chunk_end; /* the chunk is written once its records reach this */
    uint8_t *next_address, *addresses;
    uint64_t last_address;
    uint64_t opened_us;       /* the time at the chunk's start */
    uint32_t hurried_chunks;  /* how many more may be compressed in haste */
    uint32_t process, thread; /* current in the trace */
    uint64_t time_us, file_bytes, name_bytes;
    int fd, error; /* an errno */
    uint32_t chunks, modules, symbols, frames, script_frames, nodes,
        snapshots; /* how many so far */
    struct codec_state state;
    GHashTable *paths, *limits_noted; /* sets of strings */
    GByteArray *index, *body, *chunk;
    struct ZSTD_CCtx_s *compressor;
};

/* Takes over `fd` and writes the file's header. */
struct writer *writer_new(int fd, uint32_t root_pid, const char *session);
/* Likewise, with another trace's header. */
struct writer *writer_new_like(int fd, const struct trace_header *header);
/* Leaves the file open, and the chunk in hand unwritten. */
void writer_free(struct writer *writer);

/* Appends the whole chunks between two offsets of another trace. */
void writer_copy_chunks(struct writer *writer, int fd, uint64_t start, uint64_t end);
/* Goes on in `other`'s file, which must end with the same chunks. Its own is left open. */
void writer_move(struct writer *writer, const struct writer *other);

/* Writes the chunk in hand, if it holds anything. */
void writer_flush(struct writer *writer);

/* Whether the file is at least this large. It flushes where that might make it so. */
bool writer_has_reached(struct writer *writer, uint64_t size_bytes);

/* Writes TRACE_END, closes the file and frees the writer. Returns 0 or an errno. */
int writer_finish(struct writer *writer, const char *reason);

/* Each writes a record only if it changes something. A process or thread of 0 stays as it is, and
 * the clock never runs backwards. */
void writer_select(struct writer *writer, uint32_t process, uint32_t thread);
void writer_set_time(struct writer *writer, uint64_t time_ns);

/* Writes any record but a heap batch, after selecting its process, thread and time. Returns 0 if it
 * is left out, as past a limit or with an impossible field; else the number that it defines, or 1.
 */
uint32_t writer_put(struct writer *writer, const struct trace_record *record);

/* Each defines something and returns its number, or past a limit 0. A stack adds `count` frames to
 * `parent_node`, and stores the number of the first node that it adds. */
uint32_t writer_module(struct writer *writer, const char *path, const GByteArray *build_id);
uint32_t writer_symbol(struct writer *writer, const char *name);
uint32_t writer_frame(struct writer *writer, uint32_t module, uint64_t offset, uint32_t symbol);
uint32_t writer_stack(struct writer *writer, uint32_t parent_node, const uint64_t *frames,
                      size_t count, uint32_t *first_node);
uint32_t writer_script_frame(struct writer *writer, const struct trace_script_frame *frame);
uint32_t writer_script_stack(struct writer *writer, uint32_t native, uint32_t script_frame);
void writer_name_frame(struct writer *writer, uint32_t frame, uint32_t symbol);

/* For this folder's encoders: makes a record of the fields in `body`. */
void writer_end(struct writer *writer, enum trace_tag tag);
/* For the same: returns `fits`. The first time that it is false, notes the limit and its effect. */
bool writer_allows(struct writer *writer, bool fits, const char *limit);

/* A copy of the writer's hot fields, which the compiler can keep in registers for a run of heap
 * records. Nothing else may use the writer until writer_commit. */
struct heap_cursor {
    uint8_t *record, *address;
    uint64_t last_address;
};

static inline struct heap_cursor writer_cursor(const struct writer *writer)
{
    return (struct heap_cursor){writer->next_record, writer->next_address, writer->last_address};
}

/* If so, the cursor must be committed before its next record. */
static inline bool writer_is_due(const struct writer *writer, const struct heap_cursor *cursor)
{
    return cursor->record >= writer->chunk_end;
}

static inline void writer_commit(struct writer *writer, const struct heap_cursor *cursor)
{
    writer->next_record = cursor->record;
    writer->next_address = cursor->address;
    writer->last_address = cursor->last_address;
    if (G_UNLIKELY(writer_is_due(writer, cursor)))
        writer_flush(writer);
}

/* trace_put_varint without a branch on the length, which is too random to predict. It may store
 * three bytes beyond the end. */
static inline __attribute__((always_inline)) uint8_t *put_random_varint(uint8_t *out,
                                                                        uint64_t value)
{
    if (G_UNLIKELY(value >= 1 << 28))
        return trace_put_varint(out, value);
    uint32_t bytes = (uint32_t)value;
    bytes += bytes & ~0x7fU;
    bytes += bytes & ~0x7fffU;
    bytes += bytes & ~0x7fffffU;
    unsigned last = (unsigned)(31 ^ __builtin_clz(bytes | 1)) / 8;
    static const uint32_t continued[] = {0, 0x80, 0x8080, 0x808080};
    bytes = GUINT32_TO_LE(bytes | continued[last]);
    memcpy(out, &bytes, sizeof bytes);
    return out + last + 1;
}

/* Likewise, and quicker where most values take one byte or two. */
static inline __attribute__((always_inline)) uint8_t *put_short_varint(uint8_t *out, uint64_t value)
{
    if (G_UNLIKELY(value >= 1 << 14))
        return put_random_varint(out, value);
    size_t more = value >= 0x80;
    out[0] = (uint8_t)(value | more << 7);
    out[1] = (uint8_t)(value >> 7);
    return out + 1 + more;
}

/* Heap records, of the selected process and thread. `event` has no time of its own. */
static inline __attribute__((always_inline)) void
heap_cursor_put(struct heap_cursor *cursor, const struct trace_heap_event *event, bool allocates)
{
    INVARIANT(event->alignment_log2 < 64);
    INVARIANT((event->address | event->size | event->slack) < TRACE_ADDRESS_LIMIT);
    uint8_t *out = cursor->record;
    *out++ = event->tag;
    if (allocates) {
        out = put_short_varint(out, event->stack);
        out = put_short_varint(out, event->size);
        out = trace_put_varint(out, event->slack);
        if (G_UNLIKELY(event->tag == TRACE_ALIGNED))
            *out++ = event->alignment_log2;
    }
    cursor->record = out;
    if (allocates || event->tag <= TRACE_RESIZED) {
        uint64_t packed = trace_pack_address(cursor->last_address, event->address);
        cursor->last_address = event->address;
        cursor->address = put_random_varint(cursor->address, packed);
    }
}

/* The same for one record. */
static inline __attribute__((always_inline)) void
writer_heap(struct writer *writer, const struct trace_heap_event *event, bool allocates)
{
    INVARIANT(event->stack <= writer->state.last_stack);
    struct heap_cursor cursor = writer_cursor(writer);
    heap_cursor_put(&cursor, event, allocates);
    writer_commit(writer, &cursor);
}

#endif
