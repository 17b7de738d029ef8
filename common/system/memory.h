/* A process's memory: running, stopped, as a copy of its resident pages, or from a core.
 *
 * Only pages in RAM are *held*, so reading never faults a page in. A page that is not held was
 * never written, belongs to a file, or is in swap, which the map's figures tell apart. A copy and a
 * stopped process must miss nothing, and so bring pages back from swap.
 * Nothing here stops the process: what is read from a live one may be torn, and is cached.
 * Reading upwards through one is as fast as copying it.
 * One thread at a time may use a `struct memory`.
 */
#ifndef COMMON_SYSTEM_MEMORY_H
#define COMMON_SYSTEM_MEMORY_H

#include <string.h>

#include "common/system/proc.h"
#include "common/system/regions.h"
#include "common/system/residency.h"

struct memory;

struct memory_piece {
    uint64_t start, end;
    const uint8_t *bytes;
};

/* Borrows `mem`, which the process may have opened itself, and `pagemap`. */
struct memory *memory_live(int mem, int pagemap, unsigned pointer_bytes);

/* The same for a process that is stopped, of which only `ranges` are held: an ordered array of
 * struct span. `map` is its smaps, read in this stop, and `thread` is as for memory_copy. */
struct memory *memory_stopped(const struct proc *proc, unsigned pointer_bytes,
                              const struct map *map, const GArray *ranges, pid_t thread);

/* Must be called before that is read with the process running again, since it may then fork. What
 * is read is torn like a live one's. */
void memory_resumed(struct memory *stopped);

/* Keeps a reference to `pieces`, which are in order and disjoint, and borrows their bytes. */
struct memory *memory_of_pieces(GArray *pieces, unsigned pointer_bytes);

/* A copy is made in two steps, so that the process need be stopped only for the second. The first
 * faults in room for what `ranges`, an ordered array of struct span, hold now. The second replaces
 * the contents, and returns false if there is no memory for them. `thread` is any thread of the
 * process, which makes copying faster, or 0. */
struct memory *memory_prepare_copy(struct memory *live, const GArray *ranges);
bool memory_copy(struct memory *copy, struct memory *live, const GArray *ranges, pid_t thread);

void memory_free(struct memory *memory);
typedef struct memory Memory;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Memory, memory_free)

/* Drops what is cached of a live process. */
void memory_forget(struct memory *memory);

unsigned memory_pointer_bytes(const struct memory *memory);

/* For scanning: gives the first held part of `*rest`, or some of it, and moves `rest->start` past
 * that. Returns false if none is left. The bytes last until the next call. */
bool memory_next(struct memory *memory, struct span *rest, struct memory_piece *piece);

/* The same without reading it. */
bool memory_next_held(struct memory *memory, struct span *rest, struct span *held);

/* Returns whether all the bytes are held. The others read as zeros. */
bool memory_read(struct memory *memory, uint64_t address, void *out, size_t size);

/* A word of the process's own width; 0 if it is not held. */
uint64_t memory_word(struct memory *memory, uint64_t address);

static inline uint64_t word_from(const uint8_t *bytes, unsigned pointer_bytes)
{
    uint64_t wide;
    uint32_t narrow;
    if (pointer_bytes == sizeof narrow) {
        memcpy(&narrow, bytes, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, bytes, sizeof wide);
    return wide;
}

#endif
