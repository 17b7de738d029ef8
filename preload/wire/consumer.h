/* The reading end of a ring; producer.h describes the ordering.
 *
 * Words are copied out and checked against the producer's checksum before anyone looks at them, so
 * a stray write in the traced process is noticed, and cannot change a record that is being parsed.
 */
#ifndef PRELOAD_WIRE_CONSUMER_H
#define PRELOAD_WIRE_CONSUMER_H

#include "preload/wire/layout.h"

struct ring_consumer {
    struct ring_header *header;
    const uint64_t *words;
    uint64_t sum;
    uint64_t head, freed_bytes; /* as last seen by ring_poll */
    uint32_t mask;
    uint32_t position;
};

void ring_consumer_init(struct ring_consumer *ring, void *memory, uint32_t data_bytes);

/* Stores how many words are ready. Returns false if the header is damaged. */
bool ring_poll(struct ring_consumer *ring, uint32_t *count);

/* Moves the words that ring_poll counted into `out`. Returns false if they are damaged. */
bool ring_take(struct ring_consumer *ring, uint64_t *out);

/* Tells the producer what has been taken, and that all but the last `unserved` words of it have
 * been acted on. Wakes it if it waits. */
void ring_acknowledge(struct ring_consumer *ring, uint32_t unserved);

/* Makes a waiting producer look again at the ring and the image's page. */
void ring_wake_producer(struct ring_consumer *ring);

/* Whether the producer has written nothing since ring_take. */
bool ring_is_quiet(const struct ring_consumer *ring);

#endif
