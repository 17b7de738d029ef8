#include "common/trace/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zlib.h>
#include <zstd.h>

#include "common/base/error.h"
#include "common/base/file_kind.h"
#include "common/trace/control.h"
#include "common/trace/fields.h"

enum { FLUSH_TIMEOUT_MS = 10000, LOCK_WAIT_MS = 3000, POLL_MS = 5 };

static const char CUT_SHORT[] = "the file is cut short";

static bool read_at(int fd, void *out, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(fd, (char *)out + done, size - done, (off_t)(offset + done)));
        if (got <= 0)
            return false;
        done += got;
    }
    return true;
}

static bool crc_matches(const void *data, size_t size, uint32_t crc)
{
    return crc32(0, data, size) == crc;
}

static bool is_locked(int fd)
{
    if (flock(fd, LOCK_SH | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    flock(fd, LOCK_UN);
    return false;
}

/* Waits briefly for the recorder to let go of the file or to make it `enough_bytes` long. */
static void wait_for_recorder(int fd, uint64_t enough_bytes)
{
    for (int waited = 0; waited < LOCK_WAIT_MS && is_locked(fd); waited += POLL_MS) {
        struct stat status;
        if (fstat(fd, &status) != 0 || (uint64_t)status.st_size >= enough_bytes)
            return;
        g_usleep(POLL_MS * 1000);
    }
}

/* A recorder with a window gives the name to a new file, and only then lets go of the old one. */
static bool follow_replacement(struct trace_file *file)
{
    struct stat old, named;
    struct trace_header header;
    int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool replaced = fd >= 0 && fstat(file->fd, &old) == 0 && fstat(fd, &named) == 0 &&
                    old.st_ino != named.st_ino && read_at(fd, &header, sizeof header, 0) &&
                    memcmp(&header, &file->header, sizeof header) == 0;
    if (replaced)
        dup3(fd, file->fd, O_CLOEXEC);
    if (fd >= 0)
        close(fd);
    return replaced;
}

static bool is_growing(struct trace_file *file)
{
    bool locked = is_locked(file->fd);
    while (follow_replacement(file))
        locked = is_locked(file->fd);
    return locked;
}

static void catch_up(struct trace_file *file)
{
    if (!is_growing(file))
        return;
    struct control_request request = {.kind = CONTROL_FLUSH};
    struct control_reply reply;
    int result = control_call(file->session, &request, &reply, FLUSH_TIMEOUT_MS);
    /* A recorder that no longer listens is writing its last chunk. */
    if (result == ECONNREFUSED || result == ECONNRESET)
        wait_for_recorder(file->fd, UINT64_MAX);
    file->growing = is_growing(file);
}

static bool read_header(struct trace_file *file, GError **error)
{
    struct trace_header *header = &file->header;
    wait_for_recorder(file->fd, sizeof *header);
    ssize_t size = pread(file->fd, header, sizeof *header, 0);
    if (size < 0)
        return fail_errno(error, "cannot read %s", file->path);
    if (size == 0)
        return fail(error, "%s is empty; record a trace with `fragtrace record -- COMMAND`",
                    file->path);
    const char *unpack = unpacking_command(header, (size_t)size);
    if (unpack != NULL)
        return fail(error, "%s is compressed; decompress it first, with `%s`", file->path, unpack);
    if (memcmp(header->magic, TRACE_MAGIC, MIN((size_t)size, sizeof header->magic)) != 0)
        return fail(error,
                    "%s is not a fragtrace trace or database; record one with "
                    "`fragtrace record -- COMMAND`",
                    file->path);
    if (header->version > TRACE_VERSION)
        return fail(error,
                    "%s has trace format version %u, which is newer than this fragtrace reads "
                    "(%d); upgrade fragtrace",
                    file->path, header->version, TRACE_VERSION);
    if ((size_t)size < sizeof *header || header->version == 0 ||
        !crc_matches(header, offsetof(struct trace_header, crc), header->crc))
        return fail(error, "the header of %s is damaged; copy or record the trace again",
                    file->path);
    memcpy(file->session, header->session, sizeof header->session);
    return true;
}

const char *trace_chunk_load(int fd, uint64_t offset, struct trace_chunk_header *header,
                             GByteArray *stored)
{
    if (!read_at(fd, header, sizeof *header, offset))
        return CUT_SHORT;
    if (header->magic != TRACE_CHUNK_MAGIC ||
        !crc_matches(header, offsetof(struct trace_chunk_header, crc), header->crc))
        return "the header's checksum is wrong";
    uint32_t largest = MAX(header->index_bytes, MAX(header->record_bytes, header->address_bytes));
    if (MAX(largest, MAX(header->record_raw_bytes, header->address_raw_bytes)) >
        TRACE_MAX_SECTION_BYTES)
        return "a section passes the limit of 8 MiB";

    g_byte_array_set_size(stored,
                          header->index_bytes + header->record_bytes + header->address_bytes);
    if (!read_at(fd, stored->data, stored->len, offset + sizeof *header))
        return CUT_SHORT;
    return crc_matches(stored->data, stored->len, header->payload_crc) ? NULL
                                                                       : "the checksum is wrong";
}

uint32_t trace_last_snapshot(const GArray *index)
{
    return index->len > 0 ? g_array_index(index, struct trace_index_entry, index->len - 1).snapshot
                          : 0;
}

static const char *read_index(GArray *index, const uint8_t *data, size_t size)
{
    if (size == 0)
        return NULL;
    struct fields fields = {data, data + size, NULL};
    while (fields.at < fields.end && fields.fault == NULL) {
        struct trace_index_entry entry;
        entry.snapshot = take_u32(&fields);
        entry.process = take_u32(&fields);
        entry.kind = take_u32(&fields);
        entry.time_ns = take_at_most(&fields, INT64_MAX);
        entry.resident_bytes = take_number(&fields);
        fields_require(&fields, entry.snapshot > trace_last_snapshot(index),
                       "the index is out of order");
        if (fields_require(&fields, entry.snapshot <= TRACE_MAX_SNAPSHOTS,
                           "it has too many snapshots"))
            g_array_append_val(index, entry);
    }
    return fields.fault;
}

static void scan_chunks(struct trace_file *file, uint64_t file_bytes)
{
    g_autoptr(GByteArray) stored = g_byte_array_sized_new(1);
    XXH128_hash_t hash = XXH3_128bits(&file->header, sizeof file->header);
    const char *fault = NULL;
    file->sound_end = sizeof file->header;
    for (uint32_t sequence = 0; file->sound_end < file_bytes; sequence++) {
        struct trace_chunk_header header;
        fault = trace_chunk_load(file->fd, file->sound_end, &header, stored);
        if (fault == NULL && header.sequence != sequence)
            fault = "the sequence of chunks is broken";
        if (fault == NULL)
            fault = read_index(file->index, stored->data, header.index_bytes);
        if (fault != NULL)
            break;
        XXH128_hash_t parts[] = {hash, XXH3_128bits(&header, sizeof header),
                                 XXH3_128bits(stored->data, stored->len)};
        hash = XXH3_128bits(parts, sizeof parts);
        file->sound_end += sizeof header + stored->len;
    }
    if (fault != NULL && !(file->growing && fault == CUT_SHORT))
        file->damage = g_strdup_printf("in the chunk at byte %" G_GUINT64_FORMAT ", %s",
                                       file->sound_end, fault);

    const char *ending = file->damage != NULL ? file->damage : "";
    hash.low64 ^= XXH3_64bits_withSeed(ending, strlen(ending), file->growing);
    g_snprintf(file->digest, sizeof file->digest,
               "%016" G_GINT64_MODIFIER "x%016" G_GINT64_MODIFIER "x", hash.high64, hash.low64);
}

static bool open_file(struct trace_file *file, GError **error)
{
    struct stat status;
    /* O_NONBLOCK: opening a pipe must not wait for a writer. */
    file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->fd < 0 || fstat(file->fd, &status) != 0)
        return fail_errno(error, "cannot open %s", file->path);
    if (!S_ISREG(status.st_mode))
        return fail(error, "%s is %s; name a trace or database file", file->path,
                    S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    if (!read_header(file, error))
        return false;
    catch_up(file);
    if (fstat(file->fd, &status) != 0)
        return fail_errno(error, "cannot read %s", file->path);
    scan_chunks(file, status.st_size);
    return true;
}

static struct trace_file *new_file(const char *path)
{
    struct trace_file *file = g_new0(struct trace_file, 1);
    file->path = g_strdup(path);
    file->index = g_array_new(FALSE, FALSE, sizeof(struct trace_index_entry));
    return file;
}

struct trace_file *trace_file_open_beginning(int fd, uint64_t size_bytes)
{
    struct trace_file *file = new_file("");
    file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    file->growing = true;
    if (read_at(file->fd, &file->header, sizeof file->header, 0))
        scan_chunks(file, size_bytes);
    if (file->sound_end == size_bytes)
        return file;
    trace_file_close(file);
    return NULL;
}

struct trace_file *trace_file_open(const char *path, GError **error)
{
    struct trace_file *file = new_file(path);
    if (open_file(file, error))
        return file;
    trace_file_close(file);
    return NULL;
}

void trace_file_close(struct trace_file *file)
{
    if (file == NULL)
        return;
    if (file->fd >= 0)
        close(file->fd);
    g_array_unref(file->index);
    g_free(file->damage);
    g_free(file->path);
    g_free(file);
}

void trace_chunk_init(struct trace_chunk *chunk)
{
    *chunk = (struct trace_chunk){
        .next_offset = sizeof(struct trace_header),
        .stored = g_byte_array_sized_new(1),
        .records = g_byte_array_new(),
        .addresses = g_byte_array_new(),
        .decompressor = ZSTD_createDCtx(),
    };
}

void trace_chunk_clear(struct trace_chunk *chunk)
{
    g_byte_array_unref(chunk->stored);
    g_byte_array_unref(chunk->records);
    g_byte_array_unref(chunk->addresses);
    ZSTD_freeDCtx(chunk->decompressor);
}

static bool unpack(struct trace_chunk *chunk, GByteArray *out, size_t raw_bytes, size_t offset,
                   size_t stored_bytes)
{
    g_byte_array_set_size(out, raw_bytes);
    if (stored_bytes == 0)
        return raw_bytes == 0;
    return ZSTD_decompressDCtx(chunk->decompressor, out->data, raw_bytes,
                               chunk->stored->data + offset, stored_bytes) == raw_bytes;
}

const char *trace_chunk_read(struct trace_chunk *chunk, const struct trace_file *file)
{
    struct trace_chunk_header header;
    const char *fault = trace_chunk_load(file->fd, chunk->next_offset, &header, chunk->stored);
    if (fault != NULL)
        return fault;
    chunk->next_offset += sizeof header + chunk->stored->len;
    if (chunk->next_offset > file->sound_end)
        return "the file changed while it was read";
    if (!unpack(chunk, chunk->records, header.record_raw_bytes, header.index_bytes,
                header.record_bytes) ||
        !unpack(chunk, chunk->addresses, header.address_raw_bytes,
                header.index_bytes + header.record_bytes, header.address_bytes))
        return "a section does not decompress to its stated size";
    return NULL;
}
