/* The blocks that a walk finds, lowest first, packed so that a heap of any size takes little
 * memory: a few bytes for each run of equal blocks at equal distances. */
#ifndef PRELOAD_RECORDER_HEAPS_BLOCK_LIST_H
#define PRELOAD_RECORDER_HEAPS_BLOCK_LIST_H

#include "common/system/residency.h"

struct block_run {
    uint64_t start, size_bytes, count, stride;
};

/* All zero is empty. */
struct block_list {
    uint64_t count, bytes; /* of the blocks */
    size_t room_bytes;     /* that the list itself takes */

    /* The rest is private. */
    uint8_t *packed;
    size_t packed_bytes;
    uint64_t packed_start; /* of the last run there */
    struct block_run open;
};

/* `block` is its usable bytes, and starts above the last one's start. */
void block_list_add(struct block_list *list, struct span block);
/* The same for several. */
void block_list_add_run(struct block_list *list, struct block_run run);

/* Moves the blocks of `other` into `list`. */
void block_list_merge(struct block_list *list, struct block_list *other);

void block_list_clear(struct block_list *list);

/* Set `list` and leave the rest zero. The list must not change meanwhile. */
struct block_reader {
    const struct block_list *list;
    size_t next_byte;
    struct block_run run;
    uint64_t taken; /* of that run */
    bool on_open_run;
};

bool block_reader_next(struct block_reader *reader, struct span *block);

#endif
