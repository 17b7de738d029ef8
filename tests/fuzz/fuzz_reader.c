/* A libFuzzer target for the reader, and for the model and the store behind it.
 *
 * An input that starts like a trace is read as one. Checksums would stop nearly every mutation of
 * that, so any other input is the contents of one chunk, and is packed into a sound file here:
 *   2 bytes each: the lengths of the index and of the addresses; then index, addresses and records
 * The top bit of the first length is set for the current format, and clear for format 1.
 * Whatever the reader lets through must load, and its ledgers must add up.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "analyzer/store/load.h"
#include "analyzer/store/schema.h"
#include "analyzer/store/statement.h"
#include "common/trace/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns the bytes stored. */
static uint32_t append_frame(GByteArray *payload, const uint8_t *data, size_t size)
{
    size_t start = payload->len, room = ZSTD_compressBound(size);
    g_byte_array_set_size(payload, start + room);
    size_t stored = size > 0 ? ZSTD_compress(payload->data + start, room, data, size, -5) : 0;
    g_byte_array_set_size(payload, start + stored);
    return stored;
}

static void pack(GByteArray *file, const uint8_t *data, size_t size)
{
    uint16_t lengths[2];
    memcpy(lengths, data, sizeof lengths);
    data += sizeof lengths;
    size -= sizeof lengths;

    struct trace_chunk_header chunk = {.magic = TRACE_CHUNK_MAGIC};
    chunk.index_bytes = MIN(lengths[0] & INT16_MAX, size);
    chunk.address_raw_bytes = MIN(lengths[1], size - chunk.index_bytes);
    chunk.record_raw_bytes = size - chunk.index_bytes - chunk.address_raw_bytes;
    const uint8_t *addresses = data + chunk.index_bytes;
    g_autoptr(GByteArray) payload =
        g_byte_array_append(g_byte_array_new(), data, chunk.index_bytes);
    chunk.record_bytes =
        append_frame(payload, addresses + chunk.address_raw_bytes, chunk.record_raw_bytes);
    chunk.address_bytes = append_frame(payload, addresses, chunk.address_raw_bytes);
    chunk.payload_crc = crc32(0, payload->data, payload->len);
    chunk.crc = crc32(0, (const uint8_t *)&chunk, offsetof(struct trace_chunk_header, crc));

    struct trace_header header = {.version = lengths[0] > INT16_MAX ? TRACE_VERSION : 1};
    memcpy(header.magic, TRACE_MAGIC, sizeof header.magic);
    header.crc = crc32(0, (const uint8_t *)&header, offsetof(struct trace_header, crc));
    g_byte_array_append(file, (const uint8_t *)&header, sizeof header);
    g_byte_array_append(file, (const uint8_t *)&chunk, sizeof chunk);
    g_byte_array_append(file, payload->data, payload->len);
}

static void load(struct trace_file *file, enum store_detail detail)
{
    /* The paths in an input are not looked for on this machine. */
    struct store_options options = {.detail = detail, .symbols.sysroot = "/nonexistent"};
    GError *error = NULL;
    /* Creating the schema would take most of the time, so each input is rolled back instead. */
    static sqlite3 *db;
    if (db == NULL &&
        (sqlite3_open(":memory:", &db) != SQLITE_OK || schema_create(db) != SQLITE_OK))
        abort();
    sqlite3_exec(db, "BEGIN", NULL, NULL, NULL);
    load_trace(db, file, &options, &error);
    int64_t unbalanced =
        statement_int(db,
                      "SELECT count(*) FROM snapshots s WHERE resident_bytes IS NOT "
                      "(SELECT sum(bytes) FROM ledger WHERE snapshot_id = s.snapshot_id)",
                      NULL, &error);
    g_assert_no_error(error);
    g_assert(unbalanced == 0);
    sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
}

static bool reads_to_the_end(struct trace_file *file)
{
    struct trace_reader *reader = trace_reader_new(file);
    while (trace_reader_next(reader) != NULL)
        continue;
    bool whole = trace_reader_damage(reader) == NULL;
    trace_reader_free(reader);
    return whole;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GByteArray) bytes = g_byte_array_sized_new(size + 1);
    if (size < 4 || memcmp(data, TRACE_MAGIC, 4) == 0)
        g_byte_array_append(bytes, data, size);
    else
        pack(bytes, data, size);

    int fd = memfd_create("trace", 0);
    if (write(fd, bytes->data, bytes->len) != (ssize_t)bytes->len)
        abort();
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    struct trace_file *file = trace_file_open(path, NULL);
    /* Loading is far slower than reading, so only some of the damaged inputs go that far. */
    if (file != NULL && (reads_to_the_end(file) || size % 7 == 0))
        load(file, size % 4 == 0 ? STORE_SUMMARY : STORE_ALLOCATIONS);
    trace_file_close(file);
    close(fd);
    return 0;
}
