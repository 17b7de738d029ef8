#include "preload/recorder/serve/drain.h"

#include <string.h>

#include "preload/recorder/serve/translate.h"
#include "preload/wire/records.h"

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
    ring_acknowledge(&reader->ring, (uint32_t)reader->end);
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
    while (count > 0 && !image->rings.damaged && image->fate.exit_status < 0) {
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
    uint64_t horizon = atomic_fetch_add(&image->rings.page->clock, 2) + 2;
    atomic_fetch_add(&image->rings.page->heartbeat, 1);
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
    merge(image, horizon);

    uint64_t now = atomic_load(&image->rings.page->clock);
    for (size_t i = 0; i < image->rings.readers->len && image->fate.exit_status < 0; i++) {
        struct ring_reader *reader = image->rings.readers->pdata[i];
        image->rings.damaged |= reader->stamp > now;
        ring_acknowledge(&reader->ring, (uint32_t)(reader->end - reader->next));
    }
    return taken;
}

bool drain_has_request(const struct image *image)
{
    const struct ring_reader *shared =
        image->rings.readers->len > 0 ? image->rings.readers->pdata[0] : NULL;
    return shared != NULL && shared->next < shared->end;
}
