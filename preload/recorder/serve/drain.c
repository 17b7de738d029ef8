#include "preload/recorder/serve/drain.h"

#include <string.h>

#include "preload/recorder/serve/translate.h"
#include "preload/wire/records.h"

/* Returns the number of words added. */
static size_t take(struct image *image, struct lane *lane)
{
    uint32_t count;
    if (!ring_poll(&lane->ring, &count)) {
        image->damaged = true;
        return 0;
    }
    if (count == 0)
        return 0;
    size_t left = lane->end - lane->next;
    if (left > 0)
        memmove(lane->words, lane->words + lane->next, left * sizeof *lane->words);
    if (left + count > lane->capacity) {
        lane->capacity = MAX(left + count, 2 * lane->capacity);
        lane->words = g_renew(uint64_t, lane->words, lane->capacity);
    }
    lane->next = 0;
    lane->end = left;
    if (!ring_take(&lane->ring, lane->words + left)) {
        image->damaged = true;
        return 0;
    }
    lane->end += count;
    lane->taken_words += count;
    ring_acknowledge(&lane->ring, (uint32_t)lane->end);
    return count;
}

/* Whether the lane has a record from before `horizon`; its stamp is then the lane's. */
static bool is_due(struct lane *lane, uint64_t horizon)
{
    if (lane->next < lane->end && (uint8_t)lane->words[lane->next] == RING_STAMP)
        lane->stamp = lane->words[lane->next++] >> RING_TAG_BITS;
    return lane->next < lane->end && lane->stamp < horizon;
}

static void sift_down(struct lane **heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1]->stamp < heap[child]->stamp;
        if (heap[at]->stamp <= heap[child]->stamp)
            return;
        struct lane *parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static void merge(struct image *image, uint64_t horizon)
{
    g_autofree struct lane **heap = g_new(struct lane *, image->lanes->len);
    size_t count = 0;
    for (size_t i = 0; i < image->lanes->len; i++)
        if (is_due(image->lanes->pdata[i], horizon))
            heap[count++] = image->lanes->pdata[i];
    for (size_t i = count / 2; i-- > 0;)
        sift_down(heap, count, i);
    if (count > 0)
        writer_set_time(image->recording->writer, image->recording->now_ns);
    while (count > 0 && !image->damaged && image->exit_status < 0) {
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
    if (image->damaged || image->exit_status >= 0)
        return 0;
    uint64_t horizon = atomic_fetch_add(&image->page->clock, 2) + 2;
    atomic_fetch_add(&image->page->heartbeat, 1);
    image->damaged = horizon <= image->clock || horizon % 2 != 0 ||
                     horizon >= UINT64_MAX >> RING_TAG_BITS || !image_open_lanes(image);
    image->clock = horizon;

    size_t taken = 0;
    bool pending = false;
    for (size_t i = 0; i < image->lanes->len && !image->damaged; i++) {
        struct lane *lane = image->lanes->pdata[i];
        taken += take(image, lane);
        pending |= lane->next < lane->end;
    }
    if (image->damaged || !pending)
        return 0;
    image->schedule.active = true;
    merge(image, horizon);

    uint64_t now = atomic_load(&image->page->clock);
    for (size_t i = 0; i < image->lanes->len && image->exit_status < 0; i++) {
        struct lane *lane = image->lanes->pdata[i];
        image->damaged |= lane->stamp > now;
        ring_acknowledge(&lane->ring, (uint32_t)(lane->end - lane->next));
    }
    return taken;
}

bool drain_has_request(const struct image *image)
{
    const struct lane *shared = image->lanes->len > 0 ? image->lanes->pdata[0] : NULL;
    return shared != NULL && shared->next < shared->end;
}
