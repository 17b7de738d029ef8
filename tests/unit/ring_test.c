/* Passes records through a small ring between two threads; built with ThreadSanitizer. Then checks
 * that a changed word and a missing consumer are noticed. */
#include <linux/futex.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "preload/wire/consumer.h"
#include "preload/wire/producer.h"

enum { DATA_BYTES = 4096, WORDS = DATA_BYTES / 8, TOTAL_WORDS = 2000000 };

static alignas(CACHE_LINE_BYTES) char memory[CPU_MAX_PAGE_BYTES + DATA_BYTES];
static struct image_page image = {.magic = IMAGE_MAGIC};
static struct session_page session;
static struct ring_producer producer;
static struct ring_consumer consumer;

static void expect(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

static enum ring_status push(uint64_t first, uint32_t count)
{
    enum ring_status status = ring_reserve(&producer, count);
    struct ring_cursor cursor = ring_cursor(&producer);
    for (uint32_t i = 0; i < count && status == RING_OK; i++)
        ring_put(&cursor, first + i);
    ring_commit(&producer, &cursor);
    return status;
}

static void *produce(void *unused)
{
    for (uint32_t sent = 0, count; sent < TOTAL_WORDS; sent += count) {
        count = 1 + sent * 7919U % (WORDS / 2);
        count = count < TOTAL_WORDS - sent ? count : TOTAL_WORDS - sent;
        expect(push(sent, count) == RING_OK, "the producer finds space");
    }
    expect(ring_await_served(&producer, producer.position) == RING_OK, "the last word is served");
    return unused;
}

static void consume(void)
{
    uint64_t words[WORDS];
    for (uint32_t received = 0, count; received < TOTAL_WORDS; received += count) {
        expect(ring_poll(&consumer, &count) && ring_take(&consumer, words), "the ring is intact");
        for (uint32_t i = 0; i < count; i++)
            expect(words[i] == received + i, "words arrive once and in order");
        ring_acknowledge(&consumer, 0);
        atomic_fetch_add(&image.heartbeat, 1);
        if (count == 0)
            sched_yield();
    }
}

int main(void)
{
    pthread_t thread;
    ring_producer_init(&producer, memory, DATA_BYTES, &image, &session);
    ring_consumer_init(&consumer, memory, DATA_BYTES);
    /* Positions wrap on the way. */
    producer.position = producer.limit = consumer.position = UINT32_MAX - TOTAL_WORDS / 2;
    producer.header->head = producer.position;
    producer.header->tail = producer.position;
    producer.header->served = producer.position;
    pthread_create(&thread, NULL, produce, NULL);
    consume();
    pthread_join(thread, NULL);

    uint64_t words[WORDS];
    uint32_t count;
    push(0, 10);
    producer.words[(producer.position - 1) & producer.mask] ^= 1 << 20;
    expect(ring_poll(&consumer, &count) && !ring_take(&consumer, words), "damage is noticed");

    session.alive.word = FUTEX_OWNER_DIED;
    push(0, WORDS / 2);
    expect(push(0, WORDS / 2) == RING_RECORDER_DEAD, "a dead consumer is noticed");
    puts("ok");
    return 0;
}
