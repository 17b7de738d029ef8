#include "preload/recorder/serve/translate.h"

#include <string.h>

#include "preload/recorder/serve/pools.h"
#include "preload/recorder/serve/sampling.h"
#include "preload/wire/records.h"

struct body {
    const void *bytes;
    size_t size;
};

static bool write_mapping(struct image *image, const struct lane *lane, struct body body)
{
    static const uint8_t argument_counts[] = {2, 0, 1, 1, 3, 0}; /* TRACE_MMAP to TRACE_BRK */
    struct writer *writer = image->recording->writer;
    const struct ring_mapping *mapping = body.bytes;
    if (body.size != sizeof *mapping || mapping->call < TRACE_MMAP || mapping->call > TRACE_BRK)
        return false;
    WRITER_NUMBERS(writer, lane->path.stack, mapping->origin, mapping->address, mapping->size);
    writer_numbers(writer, mapping->arguments, argument_counts[mapping->call - TRACE_MMAP]);
    writer_end(writer, (enum trace_tag)mapping->call);
    image->counters.mappings += mapping->call == TRACE_MMAP;
    return true;
}

static bool write_failure(struct image *image, const struct lane *lane, struct body body)
{
    const struct ring_failure *failure = body.bytes;
    if (body.size != sizeof *failure)
        return false;
    WRITER_NUMBERS(image->recording->writer, lane->path.stack, failure->call, failure->size,
                   failure->error, failure->prot, failure->flags, failure->address_limit + 1,
                   failure->data_limit + 1);
    writer_end(image->recording->writer, TRACE_FAILURE);
    return true;
}

static bool write_pool(struct image *image, const struct lane *lane, struct body body)
{
    struct writer *writer = image->recording->writer;
    struct ring_pool pool = {0};
    if (body.size < offsetof(struct ring_pool, name) || body.size > sizeof pool)
        return false;
    memcpy(&pool, body.bytes, body.size);
    WRITER_NUMBERS(writer, lane->path.stack, pool.action, pool.pool, pool.address, pool.size);
    writer_text(writer, pool.name, strnlen(pool.name, sizeof pool.name));
    writer_end(writer, TRACE_POOL);
    pools_apply(image->pools, &pool);
    return true;
}

static bool serve_request(struct image *image, enum ring_tag tag, struct body body)
{
    g_autofree char *text = g_strndup(body.bytes, body.size);
    switch (tag) {
    case RING_STARTED:
        sampling_snapshot(image, TRACE_SNAPSHOT_BASELINE, NULL);
        return true;
    case RING_MAY_BE_PEAK:
        sampling_catch_peak(image);
        return true;
    case RING_CODE_CHANGED:
        code_map_refresh(&image->code.map, &image->proc);
        return true;
    case RING_MARK:
        sampling_snapshot(image, TRACE_SNAPSHOT_MARK, text);
        return true;
    case RING_FIRST_FAILURE:
        sampling_snapshot(image, TRACE_SNAPSHOT_FAILURE, NULL);
        return true;
    case RING_EXEC:
        sampling_snapshot(image, TRACE_SNAPSHOT_BASELINE, NULL);
        g_free(image->exec_path);
        image->exec_path = g_steal_pointer(&text);
        return true;
    case RING_EXEC_FAILED:
        g_clear_pointer(&image->exec_path, g_free);
        return true;
    case RING_EXIT:
        sampling_snapshot(image, TRACE_SNAPSHOT_END, NULL);
        image->exit_status = (uint8_t)text[0];
        return true;
    default:
        return false;
    }
}

static bool translate_sized(struct image *image, struct lane *lane, enum ring_tag tag,
                            struct body body)
{
    const uint64_t *words = body.bytes;
    switch (tag) {
    case RING_MAPPING:
        return write_mapping(image, lane, body);
    case RING_FAILURE:
        return write_failure(image, lane, body);
    case RING_POOL:
        return write_pool(image, lane, body);
    case RING_TRACER:
        if (body.size == sizeof(struct ring_range))
            image_add_tracer_span(image, words[0], words[1]);
        return body.size == sizeof(struct ring_range);
    case RING_FORK:
        if (body.size == sizeof *words)
            g_ptr_array_add(image->recording->forks, image_fork(image, words[0]));
        return body.size == sizeof *words;
    default:
        return serve_request(image, tag, body);
    }
}

/* Every record but the common ones. Returns false if it makes no sense. */
static __attribute__((noinline)) bool translate_other(struct image *image, struct lane *lane)
{
    struct writer *writer = image->recording->writer;
    uint64_t word = lane->words[lane->next++], argument = word >> RING_TAG_BITS;
    enum ring_tag tag = (uint8_t)word;
    switch (tag) {
    case RING_THREAD:
        lane->tid = (uint32_t)argument;
        writer_select(writer, image->number, lane->tid);
        return true;
    case RING_THREAD_END:
        writer_end(writer, TRACE_THREAD_END);
        return true;
    case RING_RESIZE_FAILED:
    case RING_RESIZE_FREED:
        image->counters.releases -= tag == RING_RESIZE_FAILED;
        writer_tag(writer, tag == RING_RESIZE_FAILED ? TRACE_RESIZE_FAILED : TRACE_RESIZE_FREED);
        writer_heap_done(writer);
        return true;
    default:
        if (tag <= RING_STACK || argument > lane->end - lane->next)
            return false;
        struct body body = {lane->words + lane->next, argument * sizeof word};
        lane->next += argument;
        return translate_sized(image, lane, tag, body);
    }
}

static inline void write_block(struct image *image, struct writer *writer, uint32_t stack,
                               const uint64_t *words)
{
    static const uint8_t tags[] = {TRACE_MALLOC, TRACE_CALLOC, TRACE_ALIGNED, TRACE_RESIZED};
    uint8_t tag = tags[(uint8_t)words[0] - RING_MALLOC];
    uint64_t size = words[1], usable = words[2] & ((UINT64_C(1) << RING_ALIGNMENT_SHIFT) - 1);
    uint8_t *out = writer->next_record;
    *out++ = tag;
    out = trace_put_varint(out, stack);
    out = trace_put_varint(out, size);
    out = trace_put_varint(out, usable > size ? usable - size : 0);
    if (G_UNLIKELY(tag == TRACE_ALIGNED))
        out = trace_put_varint(out, words[2] >> RING_ALIGNMENT_SHIFT);
    writer->next_record = out;
    writer_address(writer, words[0] >> RING_TAG_BITS);
    writer_heap_done(writer);
    image->counters.allocations++;
    image->counters.allocated_bytes += size;
    image->counters.usable_bytes += usable;
}

void translate_run(struct image *image, struct lane *lane)
{
    struct writer *writer = image->recording->writer;
    const uint64_t *next = lane->words + lane->next, *end = lane->words + lane->end;
    writer_select(writer, image->number, (uint8_t)*next != RING_THREAD ? lane->tid : 0);
    while (next < end) {
        uint8_t tag = (uint8_t)*next;
        size_t left = (size_t)(end - next), count = (uint16_t)(*next >> RING_TAG_BITS);
        if (tag == RING_FREE || tag == RING_RESIZE_BEGIN) {
            writer_tag(writer, tag == RING_FREE ? TRACE_FREE : TRACE_RESIZE_BEGIN);
            writer_address(writer, *next++ >> RING_TAG_BITS);
            writer_heap_done(writer);
            image->counters.releases++;
        } else if (tag >= RING_MALLOC && tag <= RING_RESIZED && left >= RING_BLOCK_WORDS) {
            write_block(image, writer, lane->path.stack, next);
            next += RING_BLOCK_WORDS;
        } else if (tag == RING_STACK && count < left &&
                   stacks_move(image->recording->stacks, &lane->path, &image->code,
                               *next >> (RING_TAG_BITS + 16), next + 1, count)) {
            next += 1 + count;
        } else if (tag == RING_STAMP) {
            break;
        } else {
            lane->next = (size_t)(next - lane->words);
            image->damaged = !translate_other(image, lane);
            if (image->damaged || image->exit_status >= 0)
                return;
            next = lane->words + lane->next;
        }
    }
    lane->next = (size_t)(next - lane->words);
}
