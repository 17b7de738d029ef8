/* An open trace file: its header, and the chunks whose checksums hold.
 *
 * Opening fixes how much of the file is read, so a trace that is still growing gives the same
 * answer to every pass over it.
 */
#ifndef COMMON_TRACE_FILE_H
#define COMMON_TRACE_FILE_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "schema/trace_format.h"

struct trace_index_entry {
    uint32_t snapshot, process;
    uint32_t kind; /* a trace_snapshot_kind */
    uint64_t time_ns, resident_bytes;
};

/* Callers only read it. */
struct trace_file {
    int fd;
    char *path;
    struct trace_header header;
    char session[TRACE_SESSION_BYTES + 1];
    bool growing;       /* its recorder is still writing it */
    uint64_t sound_end; /* the offset at which the sound chunks end */
    char *damage;       /* what is wrong at that offset; NULL if nothing follows */
    GArray *index;      /* struct trace_index_entry: in order, perhaps with gaps */
    char digest[33];    /* of all the above but the path, in hexadecimal */
};

/* One chunk, unpacked. */
struct trace_chunk {
    uint64_t next_offset;
    GByteArray *stored, *records, *addresses;
    struct ZSTD_DCtx_s *decompressor;
};

/* Opens a trace. If it is still being written, first asks its recorder for every event so far. */
struct trace_file *trace_file_open(const char *path, GError **error);
/* For a recorder: the first `size_bytes` of its own trace, as if still growing. NULL on failure. */
struct trace_file *trace_file_open_beginning(int fd, uint64_t size_bytes);
void trace_file_close(struct trace_file *file);

/* The number of the last snapshot in a trace_file's `index`, or 0. */
uint32_t trace_last_snapshot(const GArray *index);

/* Reads a chunk's header, and its sections into `stored`. Returns NULL, or what is wrong. */
const char *trace_chunk_load(int fd, uint64_t offset, struct trace_chunk_header *header,
                             GByteArray *stored);

/* Prepares `chunk` to receive a file's first chunk. */
void trace_chunk_init(struct trace_chunk *chunk);
void trace_chunk_clear(struct trace_chunk *chunk);

/* Unpacks the chunk at `next_offset`, which is below `sound_end`, and advances. Returns NULL, or
 * what is wrong with it. */
const char *trace_chunk_read(struct trace_chunk *chunk, const struct trace_file *file);

#endif
