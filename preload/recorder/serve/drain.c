#include "preload/recorder/serve/drain.h"

#include <string.h>

#include "preload/wire/compiler.h"
#include "preload/wire/records.h"

struct body {
    const void *bytes;
    size_t size;
};

/* The event is copied field by field: else compilers keep it in memory, heap or no heap. */
ALWAYS_INLINE void put_heap(const struct image *image, struct heap_cursor *cursor,
                            const struct trace_heap_event *event, bool allocates)
{
    heap_cursor_put(cursor, event, allocates);
    if (UNLIKELY(image->heap != NULL))
        live_heap_apply(image->heap, image->recording->writer->thread,
                        (struct trace_heap_event){event->address, event->size, 0, event->slack,
                                                  event->stack, event->tag, event->alignment_log2});
}

static bool write_mapping(struct image *image, uint32_t stack, struct body body)
{
    const struct ring_mapping *call = body.bytes;
    if (body.size != sizeof *call || call->call < TRACE_MMAP || call->call > TRACE_BRK)
        return false;
    /* The writer takes only the fields that this call has. */
    struct trace_mapping mapping = {
        .stack = stack,
        .origin = call->origin,
        .address = call->address,
        .size = call->size,
        .prot = call->arguments[0],
        .advice = call->arguments[0],
        .new_address = call->arguments[0],
        .new_size = call->arguments[1],
        .flags = call->arguments[call->call == TRACE_MREMAP ? 2 : 1],
    };
    if (image->heap != NULL)
        live_heap_map(image->heap, call->call, &mapping);
    image->counters.mappings += call->call == TRACE_MMAP;
    return image_put(image, &(struct trace_record){.tag = call->call, .mapping = mapping});
}

static bool write_draw(struct image *image, uint32_t stack, struct body body)
{
    const uint64_t *words = body.bytes;
    if (body.size != 2 * sizeof *words)
        return false;
    struct trace_draw draw = {stack, words[0], words[1]};
    image->counters.allocations += draw.weight;
    image->counters.allocated_bytes += draw.weight * draw.size;
    return image_put(image, &(struct trace_record){.tag = TRACE_DRAW, .draw = draw});
}

static bool write_failure(struct image *image, uint32_t stack, struct body body)
{
    const struct ring_failure *call = body.bytes;
    if (body.size != sizeof *call)
        return false;
    struct trace_failure failure = {
        stack,       call->call,          call->size,       call->error,     call->prot,
        call->flags, call->address_limit, call->data_limit, call->lock_limit};
    return image_put(image, &(struct trace_record){.tag = TRACE_FAILURE, .failure = failure});
}

static bool write_pool(struct image *image, uint32_t stack, struct body body)
{
    struct ring_pool call = {0};
    if (body.size < offsetof(struct ring_pool, name) || body.size > sizeof call)
        return false;
    memcpy(&call, body.bytes, body.size);
    g_autofree char *name = *call.name != '\0' ? g_strndup(call.name, sizeof call.name) : NULL;
    struct trace_pool pool = {stack, call.action, call.pool, call.address, call.size, name};
    pool_table_apply(image->counters.pools, &pool);
    return image_put(image, &(struct trace_record){.tag = TRACE_POOL, .pool = pool});
}

static bool follow_code(struct image *image, struct body body)
{
    const struct ring_code *change = body.bytes;
    if (body.size != sizeof *change)
        return false;
    if (change->unloaded_start != 0)
        code_map_remove(&image->code.map, change->unloaded_start, change->end);
    else
        code_map_refresh_below(&image->code.map, &image->proc, change->end);
    return true;
}

static bool write_thread(struct image *image, uint32_t stack, struct body body)
{
    const struct ring_thread *call = body.bytes;
    if (body.size != sizeof *call)
        return false;
    g_autofree char *name = g_strndup(call->name, sizeof call->name);
    struct trace_thread life = {call->action, call->action == TRACE_THREAD_CREATE ? stack : 0,
                                call->handle, call->token,
                                call->flags,  name};
    if (image->heap != NULL && call->token != 0)
        live_heap_launch(image->heap, call->token, call->argument);
    /* The program may have passed any handle. */
    image_put(image, &(struct trace_record){.tag = TRACE_THREAD_INFO, .life = life});
    return true;
}

static void note_exec(struct image *image, const struct snapshot_request *request)
{
    g_free(image->fate.exec_path);
    image->fate.exec_path = request->data;
}

static void note_exit(struct image *image, const struct snapshot_request *request)
{
    if (image->fate.exit_status < 0)
        image->fate.exit_status = GPOINTER_TO_INT(request->data);
}

/* The position in the ring of the first word that has not been acted on. */
static uint32_t next_position(const struct ring_reader *reader)
{
    return reader->ring.position - (uint32_t)(reader->end - reader->next);
}

static bool await_snapshot(struct image *image, struct snapshot_request request)
{
    request.serial = ++image->monitor.ring_requests;
    request.position = next_position(image->rings.readers->pdata[0]);
    monitor_request(image, request);
    return true;
}

static bool serve_request(struct image *image, enum ring_tag tag, struct body body)
{
    g_autofree char *text = g_strndup(body.bytes, body.size);
    switch (tag) {
    case RING_STARTED:
        return await_snapshot(image, (struct snapshot_request){.kind = TRACE_SNAPSHOT_BASELINE});
    case RING_MAY_BE_PEAK:
        return !monitor_is_at_peak(image) ||
               await_snapshot(image, (struct snapshot_request){.kind = TRACE_SNAPSHOT_PEAK});
    case RING_CODE_CHANGED:
        return follow_code(image, body);
    case RING_MARK:
        return await_snapshot(
            image, (struct snapshot_request){.kind = TRACE_SNAPSHOT_MARK, .label = text});
    case RING_FIRST_FAILURE:
        return await_snapshot(image, (struct snapshot_request){.kind = TRACE_SNAPSHOT_FAILURE});
    case RING_EXEC:
        return await_snapshot(image, (struct snapshot_request){.kind = TRACE_SNAPSHOT_BASELINE,
                                                               .done = note_exec,
                                                               .data = g_steal_pointer(&text)});
    case RING_EXEC_FAILED:
        g_clear_pointer(&image->fate.exec_path, g_free);
        return true;
    case RING_EXIT:
        return await_snapshot(image,
                              (struct snapshot_request){.kind = TRACE_SNAPSHOT_END,
                                                        .done = note_exit,
                                                        .data = GINT_TO_POINTER((uint8_t)text[0])});
    default:
        return false;
    }
}

static bool translate_sized(struct image *image, uint32_t stack, enum ring_tag tag,
                            struct body body)
{
    const uint64_t *words = body.bytes;
    switch (tag) {
    case RING_MAPPING:
        return write_mapping(image, stack, body);
    case RING_FAILURE:
        return write_failure(image, stack, body);
    case RING_DRAW:
        return write_draw(image, stack, body);
    case RING_POOL:
        return write_pool(image, stack, body);
    case RING_THREAD_INFO:
        return write_thread(image, stack, body);
    case RING_RESOURCE:
        return body.size == sizeof(struct ring_resource) && survey_note(image, stack, body.bytes);
    case RING_TRACER:
        return body.size == sizeof(struct ring_range) &&
               monitor_add_tracer_span(&image->monitor, words[0], words[1]);
    case RING_OBJECTS_HIDDEN:
        recording_note(image->recording, image->number, TRACE_NOTE_DEGRADED,
                       "Process %d does not use plain pymalloc, so --objects cannot see its "
                       "objects. Run it without PYTHONMALLOC and -X dev.",
                       image->pid);
        return true;
    case RING_FORK:
        if (body.size == sizeof *words)
            g_ptr_array_add(image->recording->forks, image_fork(image, words[0]));
        return body.size == sizeof *words;
    default:
        return serve_request(image, tag, body);
    }
}

static inline uint32_t with_script(const struct image *image, const struct ring_reader *reader,
                                   uint32_t native)
{
    if (G_LIKELY(reader->script.innermost == 0))
        return native;
    return script_stacks_pair(stacks_of_scripts(image->recording->stacks), native,
                              reader->script.innermost);
}

static bool give_stack_id(struct ring_reader *reader, uint64_t id)
{
    if (id > reader->id_count || id >= RING_STACK_IDS)
        return false;
    if (reader->stacks_by_id == NULL)
        reader->stacks_by_id = g_new(uint32_t, RING_STACK_IDS);
    reader->stacks_by_id[id] = reader->path.stack;
    reader->id_count = (uint32_t)id + 1;
    return true;
}

/* Every record but the common ones. Returns false if it makes no sense. */
static __attribute__((noinline)) bool translate_other(struct image *image,
                                                      struct ring_reader *reader)
{
    struct writer *writer = image->recording->writer;
    uint64_t word = reader->words[reader->next++], argument = word >> RING_TAG_BITS;
    enum ring_tag tag = (uint8_t)word;
    switch (tag) {
    case RING_THREAD:
        reader->tid = (uint32_t)argument;
        writer_select(writer, image->number, reader->tid);
        return true;
    case RING_THREAD_END:
        return image_put(image, &(struct trace_record){.tag = TRACE_THREAD_END});
    case RING_STACK_ID:
        return (uint16_t)argument == 0 && give_stack_id(reader, argument >> 16);
    case RING_RESIZE_FAILED:
    case RING_RESIZE_FREED:
        image->counters.releases -= tag == RING_RESIZE_FAILED;
        uint8_t ending = tag == RING_RESIZE_FAILED ? TRACE_RESIZE_FAILED : TRACE_RESIZE_FREED;
        struct heap_cursor cursor = writer_cursor(writer);
        put_heap(image, &cursor, &(struct trace_heap_event){.tag = ending}, false);
        writer_commit(writer, &cursor);
        return true;
    default:
        if (tag <= RING_STACK || tag >= RING_SHORT ||
            (uint16_t)argument > reader->end - reader->next)
            return false;
        struct body body = {reader->words + reader->next, (uint16_t)argument * sizeof word};
        reader->next += (uint16_t)argument;
        if (tag >= RING_SCRIPT_PLACE && tag <= RING_SCRIPT_RETURN)
            return script_path_apply(stacks_of_scripts(image->recording->stacks), &reader->script,
                                     word, body.bytes, body.size);
        return translate_sized(image, with_script(image, reader, reader->path.stack), tag, body);
    }
}

/* The fields of RING_MALLOC and its kind, short or not. */
struct block {
    uint64_t address, size, usable;
    uint8_t tag, alignment_log2;
};

static inline bool is_block(uint8_t tag)
{
    return tag >= RING_MALLOC && tag <= RING_RESIZED;
}

static inline bool is_short_block(uint8_t tag)
{
    return is_block(tag ^ RING_SHORT);
}

static inline struct block block_at(const uint64_t *words)
{
    return (struct block){words[0] >> RING_TAG_BITS, words[1],
                          words[2] % (UINT64_C(1) << RING_ALIGNMENT_SHIFT), (uint8_t)words[0],
                          (words[2] >> RING_ALIGNMENT_SHIFT) % 64};
}

static inline struct block short_block_at(const uint64_t *words)
{
    return (struct block){words[0] >> RING_TAG_BITS, (uint16_t)(words[1] >> 16), (uint16_t)words[1],
                          (uint8_t)words[0] - RING_SHORT, (words[1] >> RING_ALIGNMENT_SHIFT) % 64};
}

static inline uint32_t short_block_id(const uint64_t *words)
{
    return (uint16_t)(words[1] >> 32);
}

static inline uint64_t weighted_bytes(const struct image *image, struct block block)
{
    return block.usable * sampling_weight(&image->counters.sampling, block.address, block.usable);
}

ALWAYS_INLINE void put_block(struct image *image, const struct ring_reader *reader,
                             struct heap_cursor *cursor, const struct block *block, uint32_t stack)
{
    static const uint8_t tags[] = {TRACE_MALLOC, TRACE_CALLOC, TRACE_ALIGNED, TRACE_RESIZED};
    if (UNLIKELY(reader->script.innermost != 0)) {
        writer_commit(image->recording->writer, cursor);
        stack = with_script(image, reader, stack);
        *cursor = writer_cursor(image->recording->writer);
    }
    INVARIANT(stack <= image->recording->writer->state.last_stack);
    uint32_t object_weight = trace_object_weight(block->alignment_log2);
    uint64_t bytes = block->usable;
    if (LIKELY(block->usable >= image->counters.sampling.large_bytes) || object_weight != 0) {
        image->counters.allocations++;
        image->counters.allocated_bytes += block->size;
        if (UNLIKELY(object_weight != 0))
            bytes *= object_weight;
    } else {
        bytes = weighted_bytes(image, *block);
    }
    image->counters.usable_bytes += bytes;
    if (UNLIKELY(image->missed_frees.young != NULL))
        missed_frees_add_block(&image->missed_frees, block->address, bytes);
    struct trace_heap_event event = {
        .tag = tags[block->tag - RING_MALLOC],
        .address = block->address,
        .size = block->size,
        .slack = block->usable > block->size ? block->usable - block->size : 0,
        .stack = stack,
        .alignment_log2 = block->alignment_log2,
    };
    put_heap(image, cursor, &event, true);
}

/* Writes releases and blocks, which are nearly all that a busy program sends. Returns the first
 * record of another kind, or that makes no sense. */
static __attribute__((noinline)) const uint64_t *translate_heap(struct image *image,
                                                                const struct ring_reader *reader,
                                                                const uint64_t *next,
                                                                const uint64_t *end)
{
    struct writer *writer = image->recording->writer;
    struct heap_cursor cursor = writer_cursor(writer);
    while (next < end) {
        uint8_t tag = (uint8_t)*next;
        if (tag == RING_FREE || tag == RING_RESIZE_BEGIN) {
            struct trace_heap_event event = {.address = *next++ >> RING_TAG_BITS};
            event.tag = tag == RING_FREE ? TRACE_FREE : TRACE_RESIZE_BEGIN;
            put_heap(image, &cursor, &event, false);
            image->counters.releases++;
            if (UNLIKELY(image->missed_frees.young != NULL))
                missed_frees_release(&image->missed_frees, event.address);
        } else if (is_short_block(tag) && end - next >= RING_SHORT_WORDS &&
                   short_block_id(next) < reader->id_count) {
            struct block block = short_block_at(next);
            put_block(image, reader, &cursor, &block, reader->stacks_by_id[short_block_id(next)]);
            next += RING_SHORT_WORDS;
        } else if (is_block(tag) && end - next >= RING_BLOCK_WORDS &&
                   next[1] < TRACE_ADDRESS_LIMIT) {
            struct block block = block_at(next);
            put_block(image, reader, &cursor, &block, reader->path.stack);
            next += RING_BLOCK_WORDS;
        } else {
            break;
        }
        if (UNLIKELY(writer_is_due(writer, &cursor))) {
            writer_commit(writer, &cursor);
            cursor = writer_cursor(writer);
        }
    }
    writer_commit(writer, &cursor);
    return next;
}

static void translate_one_frame(struct image *image, const struct ring_reader *reader,
                                const uint64_t *words)
{
    struct writer *writer = image->recording->writer;
    struct block block = short_block_at(words);
    block.tag = RING_ALIGNED;
    uint32_t stack = stacks_of_one_frame(image->recording->stacks, &image->code, words[2]);
    struct heap_cursor cursor = writer_cursor(writer);
    put_block(image, reader, &cursor, &block, stack);
    writer_commit(writer, &cursor);
}

/* Acts on the reader's records up to its next stamp. One that makes no sense marks the image
 * damaged. */
static __attribute__((noinline)) void translate_run(struct image *image, struct ring_reader *reader)
{
    const uint64_t *next = reader->words + reader->next, *end = reader->words + reader->end;
    writer_select(image->recording->writer, image->number,
                  (uint8_t)*next != RING_THREAD ? reader->tid : 0);
    while ((next = translate_heap(image, reader, next, end)) < end &&
           (uint8_t)*next != RING_STAMP) {
        if ((uint8_t)*next == RING_ONE_FRAME && end - next >= RING_BLOCK_WORDS) {
            translate_one_frame(image, reader, next);
            next += RING_BLOCK_WORDS;
            continue;
        }
        size_t count = (uint16_t)(*next >> RING_TAG_BITS);
        if ((uint8_t)*next == RING_STACK && count < (size_t)(end - next) &&
            stacks_move(image->recording->stacks, &reader->path, &image->code,
                        *next >> (RING_TAG_BITS + 16), next + 1, count)) {
            next += 1 + count;
            continue;
        }
        reader->next = (size_t)(next - reader->words);
        image->rings.damaged = !translate_other(image, reader);
        if (image->rings.damaged)
            return;
        next = reader->words + reader->next;
    }
    reader->next = (size_t)(next - reader->words);
}

/* Lists the requests that wait for snapshots, so that later ones can be answered first. Each keeps
 * its slot until it is done. Returns how far the shared ring then counts as served. */
static uint32_t defer_requests(const struct image *image, struct ring_reader *shared)
{
    uint32_t served = next_position(shared), slots[RING_DEFERRED_SLOTS], count = 0;
    for (int i = 0; i < RING_DEFERRED_SLOTS; i++)
        slots[i] = served + INT32_MAX;
    for (const GList *next = image->monitor.requests.head; next != NULL; next = next->next) {
        const struct snapshot_request *request = next->data;
        if (request->serial == 0)
            continue;
        if (count++ == RING_DEFERRED_SLOTS) {
            served = request->position - 1;
            break;
        }
        slots[request->serial % RING_DEFERRED_SLOTS] = request->position;
    }
    bool changed = false;
    for (int i = 0; i < RING_DEFERRED_SLOTS; i++)
        changed |= atomic_exchange(&shared->ring.header->deferred[i], slots[i]) != slots[i];
    if (changed)
        ring_wake_producer(&shared->ring);
    return served;
}

static void acknowledge(const struct image *image, struct ring_reader *reader)
{
    bool is_shared = reader == image->rings.readers->pdata[0];
    uint32_t served = is_shared ? defer_requests(image, reader) : next_position(reader);
    ring_acknowledge(&reader->ring, reader->ring.position - served);
}

/* Returns the number of words added. */
static size_t take(struct image *image, struct ring_reader *reader)
{
    uint32_t count;
    if (!ring_poll(&reader->ring, &count)) {
        image->rings.damaged = true;
        return 0;
    }
    if (count == 0)
        return 0;
    size_t left = reader->end - reader->next;
    if (left > 0)
        memmove(reader->words, reader->words + reader->next, left * sizeof *reader->words);
    if (left + count > reader->capacity) {
        reader->capacity = MAX(left + count, 2 * reader->capacity);
        reader->words = g_renew(uint64_t, reader->words, reader->capacity);
    }
    reader->next = 0;
    reader->end = left;
    if (!ring_take(&reader->ring, reader->words + left)) {
        image->rings.damaged = true;
        return 0;
    }
    reader->end += count;
    reader->taken_words += count;
    acknowledge(image, reader);
    return count;
}

/* Whether the reader has a record from before `horizon`; its stamp is then the reader's. */
static bool is_due(struct ring_reader *reader, uint64_t horizon)
{
    if (reader->next < reader->end && (uint8_t)reader->words[reader->next] == RING_STAMP)
        reader->stamp = reader->words[reader->next++] >> RING_TAG_BITS;
    return reader->next < reader->end && reader->stamp < horizon;
}

static void sift_down(struct ring_reader **heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1]->stamp < heap[child]->stamp;
        if (heap[at]->stamp <= heap[child]->stamp)
            return;
        struct ring_reader *parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static void merge(struct image *image, uint64_t horizon)
{
    g_autofree struct ring_reader **heap = g_new(struct ring_reader *, image->rings.readers->len);
    size_t count = 0;
    for (size_t i = 0; i < image->rings.readers->len; i++)
        if (is_due(image->rings.readers->pdata[i], horizon))
            heap[count++] = image->rings.readers->pdata[i];
    for (size_t i = count / 2; i-- > 0;)
        sift_down(heap, count, i);
    if (count > 0)
        writer_set_time(image->recording->writer, image->recording->now_ns);
    while (count > 0 && !image->rings.damaged) {
        translate_run(image, heap[0]);
        if (!is_due(heap[0], horizon))
            heap[0] = heap[--count];
        sift_down(heap, count, 0);
    }
}

/* The clock is advanced before the rings are read. An event stamped before that is then preceded,
 * in what was read, by every event that it depends on. */
size_t drain(struct image *image)
{
    if (image->rings.damaged || image->fate.exit_status >= 0)
        return 0;
    atomic_fetch_add(&image->rings.page->heartbeat, 1);
    if (monitor_holds_events(&image->monitor))
        return 0;
    uint64_t horizon = atomic_fetch_add(&image->rings.page->clock, 2) + 2;
    image->rings.damaged = horizon <= image->rings.clock || horizon % 2 != 0 ||
                           horizon >= UINT64_MAX >> RING_TAG_BITS || !rings_map_new(&image->rings);
    image->rings.clock = horizon;

    size_t taken = 0;
    bool pending = false;
    for (size_t i = 0; i < image->rings.readers->len && !image->rings.damaged; i++) {
        struct ring_reader *reader = image->rings.readers->pdata[i];
        taken += take(image, reader);
        pending |= reader->next < reader->end;
    }
    if (image->rings.damaged || !pending)
        return 0;
    image->monitor.active = true;
    monitor_watch_fall(image);
    if (monitor_holds_events(&image->monitor))
        return taken;
    merge(image, horizon);

    uint64_t now = atomic_load(&image->rings.page->clock);
    for (size_t i = 0; i < image->rings.readers->len; i++) {
        struct ring_reader *reader = image->rings.readers->pdata[i];
        image->rings.damaged |= reader->stamp > now;
        acknowledge(image, reader);
    }
    return taken;
}

/* A thread that asked to exit waits on, until the image is dismissed. */
void drain_acknowledge(const struct image *image)
{
    if (image->rings.readers->len > 0 && image->fate.exit_status < 0)
        acknowledge(image, image->rings.readers->pdata[0]);
}

bool drain_has_request(const struct image *image)
{
    const struct ring_reader *shared =
        image->rings.readers->len > 0 ? image->rings.readers->pdata[0] : NULL;
    return shared != NULL && shared->next < shared->end && !monitor_holds_events(&image->monitor);
}

static uint64_t unwritten_usable_bytes(const struct image *image, const struct ring_reader *reader)
{
    uint64_t bytes = 0;
    for (size_t i = reader->next; i < reader->end; i++) {
        uint8_t tag = (uint8_t)reader->words[i];
        if (is_short_block(tag) && reader->end - i >= RING_SHORT_WORDS) {
            bytes += weighted_bytes(image, short_block_at(reader->words + i));
            i += RING_SHORT_WORDS - 1;
        } else if (tag >= RING_STACK) {
            i += (uint16_t)(reader->words[i] >> RING_TAG_BITS);
        } else if (tag >= RING_MALLOC && reader->end - i >= RING_BLOCK_WORDS) {
            bytes += weighted_bytes(image, block_at(reader->words + i));
            i += RING_BLOCK_WORDS - 1;
        }
    }
    return bytes;
}

uint64_t drain_live_bytes(const struct image *image)
{
    uint64_t bytes = image->counters.usable_bytes;
    for (size_t i = 0; i < image->rings.readers->len; i++)
        bytes += unwritten_usable_bytes(image, image->rings.readers->pdata[i]);
    return at_least_zero(bytes - rings_freed_bytes(&image->rings));
}
