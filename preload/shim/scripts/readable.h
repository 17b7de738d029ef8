/* Reads memory that may hold anything, or be gone, without a fault and without a signal handler.
 *
 *     struct reading reading = reading_begin();
 *     if (can_read(frame, FRAME_BYTES))
 *         ... plain loads from those bytes ...
 *     reading_end(reading);
 *
 * The kernel is asked once about each page, and the answer is kept in a table. Before the program
 * takes pages away, its hook strikes them from the table and waits for the readings under way. So
 * bytes that can_read has accepted stay readable until reading_end, though they may change: load
 * each field once. Only a raw system call, or truncating a mapped file, takes a page away unseen.
 *
 * A reading must be short, and must not wait for anything. Readings may nest. No call here
 * allocates, takes a lock or changes errno.
 */
#ifndef PRELOAD_SHIM_SCRIPTS_READABLE_H
#define PRELOAD_SHIM_SCRIPTS_READABLE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "preload/wire/compiler.h"

/* No page is smaller than a granule. */
enum { READABLE_GRANULE_BYTES = 4096, READABLE_SLOTS = 1 << 13 };

/* In its slot, a readable granule has the address of its last byte. */
extern _Atomic uintptr_t readable_granules[READABLE_SLOTS];

/* Rises whenever a page may stop being readable. A reading that loads it first, and finds it as an
 * earlier one did, may read all that can_read accepted in that one. */
extern _Atomic uint64_t readable_losses;

/* Not zero while the process has only ever had one thread. */
extern const char *readable_alone;

struct reading {
    _Atomic uintptr_t *seat; /* NULL: no other thread needs to know */
    uintptr_t next_turn;
};

/* Called once, before the first reading. */
void readable_prepare(void);

/* Forgets everything, after a fork or a time without hooks. No other thread may be running. */
void readable_start_over(void);

struct reading reading_announce(void);

ALWAYS_INLINE struct reading reading_begin(void)
{
    return *readable_alone ? (struct reading){0} : reading_announce();
}

ALWAYS_INLINE void reading_end(struct reading reading)
{
    if (reading.seat != NULL)
        atomic_store_explicit(reading.seat, reading.next_turn, memory_order_release);
}

/* The same as the next, for any size above 0. */
bool can_read_all(const void *address, size_t size);

/* Inside a reading. `size` is from 1 to READABLE_GRANULE_BYTES. NULL is not readable. The slot is
 * that of the first byte and the value that of the last, so a range over two granules misses. */
ALWAYS_INLINE bool can_read(const void *address, size_t size)
{
    uintptr_t start = (uintptr_t)address;
    /* A relaxed load could pass the store that took the seat. */
    uintptr_t known =
        atomic_load(&readable_granules[start / READABLE_GRANULE_BYTES % READABLE_SLOTS]);
    bool readable = LIKELY(known == ((start + size - 1) | (READABLE_GRANULE_BYTES - 1))) ||
                    can_read_all(address, size);
    if (readable && address == NULL)
        __builtin_unreachable();
    return readable;
}

#define FIELD_AT(type, base, offset) (*(type const volatile *)((const char *)(base) + (offset)))

/* Of bytes that can_read has accepted. */
ALWAYS_INLINE const char *pointer_at(const void *base, size_t offset)
{
    return FIELD_AT(const char *, base, offset);
}

/* The same for any address. Gives NULL if it cannot be read, or if `base` is NULL. */
ALWAYS_INLINE const char *follow(const void *base, size_t offset)
{
    return base != NULL && can_read((const char *)base + offset, sizeof base)
               ? pointer_at(base, offset)
               : NULL;
}

/* Around a call that may make a range unreadable; `size` may be 0, or SIZE_MAX for any. Meanwhile
 * can_read refuses that range. The first gives what the second needs. */
struct withdrawal *withdrawal_begin(uintptr_t start, size_t size);
void withdrawal_end(struct withdrawal *withdrawal);

#endif
