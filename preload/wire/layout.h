/* The memory that a traced process shares with the recorder.
 *
 * Each process image has one sparse file: an image_page, then its rings, each a ring_header and
 * its data. Ring 0 is shared by all threads under the process lock; every other ring belongs to one
 * thread at a time. All images of a recording also share one session_page.
 *
 * The layout is the same for 32-bit and 64-bit processes. Either side may find garbage here, left
 * by a stray write: neither ever takes an address or a bound from it unchecked.
 */
#ifndef PRELOAD_WIRE_LAYOUT_H
#define PRELOAD_WIRE_LAYOUT_H

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "preload/wire/arch/cpu.h"

#define RING_HEADER_BYTES ((size_t)cpu_page_bytes()) /* of every header here */

enum {
    RING_MAX_COUNT = 1 << 15,
    RING_LAST_LARGE = 8, /* those after it are all alike */
    RING_DEFERRED_SLOTS = 8,
    RING_MAX_CACHE_BYTES = 1 << 20,
    IMAGE_MESSAGE_BYTES = 512,
    INTERPRETER_NAME_BYTES = 28,
};

#define IMAGE_MAGIC UINT64_C(0x6567616d69676672)

struct session_page {
    /* A robust mutex that the recorder holds for life. Its first word is the futex, in which the
     * kernel sets FUTEX_OWNER_DIED. */
    union {
        pthread_mutex_t mutex;
        _Atomic uint32_t word;
        char bytes[CACHE_LINE_BYTES];
    } alive;
    _Atomic uint32_t bell;    /* futex: incremented to ask the recorder for a round */
    _Atomic uint32_t waiting; /* the recorder is in, or about to enter, a wait on `bell` */
    _Atomic uint32_t idle;    /* its waits are long: ring for any event, so that times stay close */
};

struct image_page {
    alignas(8) _Atomic uint64_t magic;
    /* Orders events across rings; see shim/events/order.h. Even, and only ever incremented by 2. */
    alignas(CACHE_LINE_BYTES) _Atomic uint64_t clock;

    /* Stored by the recorder. */
    alignas(CACHE_LINE_BYTES) _Atomic uint32_t heartbeat;
    _Atomic uint32_t stop;             /* nonzero: run on untraced */
    char message[IMAGE_MESSAGE_BYTES]; /* for the user, written before `stop`; may be empty */

    /* Stored by the shim. */
    alignas(CACHE_LINE_BYTES) _Atomic uint32_t ring_count;
    _Atomic uint32_t abandoned;     /* the shim has stopped recording of its own accord */
    _Atomic uint32_t mapping_calls; /* odd while one is in progress */
    _Atomic uint32_t lost_children; /* forked children that could not reach the recorder */
    _Atomic uint32_t lost_pid;      /* the last of them */
    _Atomic uint32_t has_spawned;   /* a child's JOIN_SPAWNING is on its way, or has arrived */
    char unknown_interpreter[INTERPRETER_NAME_BYTES]; /* one that it came upon after joining */
    alignas(8) _Atomic uint64_t stacks_verified;
    alignas(8) _Atomic uint64_t stacks_wrong;
    alignas(CACHE_LINE_BYTES) _Atomic uint64_t
        stacks_cut; /* that end before their outermost frame */
};

/* Positions count 64-bit words from the ring's creation, modulo 2^32. */
struct ring_header {
    /* Stored by the producer: its position, and above it the checksum of every word so far. */
    alignas(CACHE_LINE_BYTES) _Atomic uint64_t head;
    alignas(8) _Atomic uint64_t freed_bytes; /* usable bytes, for live counters */
    _Atomic uint32_t cache_bytes;            /* how much of its stack cache is resident */

    /* Stored by the consumer. */
    alignas(CACHE_LINE_BYTES) _Atomic uint32_t tail; /* words before it may be overwritten */
    _Atomic uint32_t served;                         /* records before it have been acted on */
    _Atomic uint32_t progress;                       /* futex: changes when either of those does */
    _Atomic uint32_t waiting; /* set by a producer, cleared by the consumer */
    /* The ends of requests that `served` has passed, but that are still being worked on. */
    _Atomic uint32_t deferred[RING_DEFERRED_SLOTS];
};

/* How large an image's rings are. `tight` is for a small --max-size or RLIMIT_FSIZE. */
struct ring_plan {
    uint32_t pointer_bytes;
    uint32_t tight;
    uint32_t count;
};

/* The first threads do most of the work in most programs, so they get the large rings. A 32-bit
 * process has little address space to spare. */
static inline uint32_t ring_data_bytes(const struct ring_plan *plan, uint32_t index)
{
    if (plan->tight)
        return RING_HEADER_BYTES > 16 << 10 ? (uint32_t)RING_HEADER_BYTES : 16 << 10;
    if (index == 0 || index > RING_LAST_LARGE)
        return plan->pointer_bytes == 4 ? 32 << 10 : 128 << 10;
    if (plan->pointer_bytes == 4)
        return 256 << 10;
    return index == 1 ? 2 << 20 : 1 << 20;
}

static inline uint64_t ring_checksum_add(uint64_t sum, uint64_t word)
{
    return sum + word;
}

static inline uint64_t ring_pack_head(uint32_t position, uint64_t sum)
{
    return ((sum ^ sum << 32) & ~(uint64_t)UINT32_MAX) | position;
}

#endif
