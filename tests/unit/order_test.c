/* Threads take turns with a few blocks, and record that in rings of their own, as the shim does.
 * The reader merges by stamp, as the recorder does, and must see each block allocated and freed in
 * turn. Built with ThreadSanitizer, which knows what the C11 model orders whatever this CPU does:
 * each block has a plain word, which the reader may look at only through the order of the records.
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "preload/shim/events/order.h"
#include "preload/wire/consumer.h"
#include "preload/wire/producer.h"

enum { THREADS = 3, BLOCKS = 8, TURNS = 20000, DATA_BYTES = 4096, EVENTS = 2 * THREADS * TURNS };

struct event {
    uint64_t stamp, serial; /* the second counts all that has happened to the block */
    unsigned block;
};

static struct thread {
    alignas(CACHE_LINE_BYTES) char memory[CPU_MAX_PAGE_BYTES + DATA_BYTES];
    struct ring_producer producer;
    struct ring_consumer consumer;
    struct event taken[2 * TURNS];
    size_t next, end;
    pthread_t id;
} threads[THREADS];

_Atomic uint16_t region_owners[ORDER_REGIONS];
static struct image_page image = {.magic = IMAGE_MAGIC};
static struct session_page session;
static atomic_bool is_held[BLOCKS]; /* stands for the allocator's own lock */
static uint64_t serials[BLOCKS];
static unsigned char notes[BLOCKS][EVENTS];

static void expect(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

/* Two blocks share each region. */
static void record(struct thread *thread, unsigned block)
{
    uintptr_t address = (uintptr_t)block << (ORDER_REGION_SHIFT - 1);
    uint64_t serial = serials[block]++;
    notes[block][serial] = 1;
    expect(ring_reserve(&thread->producer, 2) == RING_OK, "there is space");
    struct ring_cursor cursor = ring_cursor(&thread->producer);
    ring_put(&cursor, order_stamp(&image, (uint16_t)(thread - threads + 1), address, 0));
    ring_put(&cursor, serial * BLOCKS + block);
    ring_commit(&thread->producer, &cursor);
}

static void *work(void *thread)
{
    unsigned seed = (unsigned)((struct thread *)thread - threads);
    for (int turns = 0; turns < TURNS;) {
        unsigned block = (unsigned)rand_r(&seed) % BLOCKS;
        if (atomic_exchange_explicit(&is_held[block], true, memory_order_acquire))
            continue;
        record(thread, block);
        record(thread, block);
        atomic_store_explicit(&is_held[block], false, memory_order_release);
        turns++;
    }
    return NULL;
}

static void take(struct thread *thread)
{
    uint64_t words[DATA_BYTES / 8];
    uint32_t count;
    expect(ring_poll(&thread->consumer, &count) && ring_take(&thread->consumer, words),
           "it is intact");
    for (uint32_t i = 0; i < count; i += 2)
        thread->taken[thread->end++] =
            (struct event){words[i], words[i + 1] / BLOCKS, words[i + 1] % BLOCKS};
    ring_acknowledge(&thread->consumer, 0);
}

/* NULL if no thread has an event from before the horizon. */
static const struct event *earliest(uint64_t horizon)
{
    struct thread *best = NULL;
    for (struct thread *each = threads; each < threads + THREADS; each++) {
        if (each->next < each->end && each->taken[each->next].stamp < horizon) {
            horizon = each->taken[each->next].stamp;
            best = each;
        }
    }
    return best != NULL ? &best->taken[best->next++] : NULL;
}

int main(void)
{
    uint64_t expected[BLOCKS] = {0};
    for (struct thread *each = threads; each < threads + THREADS; each++) {
        ring_producer_init(&each->producer, each->memory, DATA_BYTES, &image, &session);
        ring_consumer_init(&each->consumer, each->memory, DATA_BYTES);
        pthread_create(&each->id, NULL, work, each);
    }
    for (int seen = 0; seen < EVENTS; sched_yield()) {
        atomic_fetch_add(&image.heartbeat, 1);
        uint64_t horizon = atomic_fetch_add(&image.clock, 2) + 2;
        for (int i = 0; i < THREADS; i++)
            take(&threads[i]);
        for (const struct event *event; (event = earliest(horizon)) != NULL; seen++) {
            expect(event->serial == expected[event->block]++, "a block's events come in order");
            expect(notes[event->block][event->serial] == 1, "what came before an event is seen");
        }
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i].id, NULL);
    puts("ok");
    return 0;
}
