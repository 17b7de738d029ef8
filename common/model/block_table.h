/* The live blocks of one process, by address.
 *
 * Blocks are kept in one bucket for each 4 KiB of addresses, in order. A bitmap of the addresses in
 * a bucket gives a block's place without a search. Buckets are listed in groups, which are in order
 * too, and tell a walk whether they have changed since an earlier one.
 * A freed block's place is kept for the next one at that address, so steady churn moves nothing.
 * A block costs 32 bytes and its share of a bucket.
 * Fork: a copy shares buckets with its original until either changes them.
 */
#ifndef COMMON_MODEL_BLOCK_TABLE_H
#define COMMON_MODEL_BLOCK_TABLE_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "schema/invariant.h"

enum { BUCKET_SPAN_BYTES = 4096, GROUP_SPAN_BYTES = 1 << 20 };

struct block {
    uint64_t id : 42;        /* 0 marks a free place */
    uint64_t thread_id : 22; /* Linux has none higher */
    uint64_t size_bytes;
    uint64_t time_us : 51;
    uint64_t is_object : 1; /* of pymalloc's */
    uint64_t offset : 12;   /* the table's own: of its address in its bucket */
    uint32_t slack_bytes;
    uint32_t stack;
};

struct bucket {
    uint32_t owners;                /* how many tables, with a high bit set once it is walked */
    uint16_t count, live, capacity; /* of `blocks`: in use, of those not free, and allocated */
    uint16_t before[8];             /* how many bits are set in the earlier words of `starts` */
    uint64_t starts[8];             /* a bit for each 8 bytes, set where one of `blocks` starts */
    struct block blocks[];
};

struct bucket_slot {
    uint64_t key;
    struct bucket *bucket; /* NULL if the slot is unused */
};

struct bucket_group {
    uint64_t address;
    uint64_t version;   /* in one table, two walks that meet the same one meet the same blocks */
    uint64_t buckets;   /* a bit for each 64th of it that may have any */
    uint8_t remainders; /* a bit for each value that their addresses have, modulo 8 */
};

struct block_table {
    struct bucket_slot *slots;
    size_t mask, used;
    unsigned shift;
    GTree *groups; /* a set of struct bucket_group */
    uint64_t last_version;
};

void block_table_init(struct block_table *table);
void block_table_copy(struct block_table *table, const struct block_table *original);
void block_table_clear(struct block_table *table);

/* The live block at an address, or NULL. It must not be changed. */
const struct block *block_table_find(const struct block_table *table, uint64_t address);

/* Stores `block`. `*old` gets the block that it replaces, or an id of 0. Returns whether it is the
 * only live block of its bucket. */
static inline bool block_table_put(struct block_table *table, uint64_t address,
                                   const struct block *block, struct block *old);

/* Removes the block at an address into `*old`. Returns false if there is none. */
static inline bool block_table_take(struct block_table *table, uint64_t address, struct block *old);

struct placed_block {
    uint64_t address;
    const struct block *block;
};

/* Walks the blocks by address. The table must not change meanwhile. */
struct block_cursor {
    const struct block_table *table;
    GTreeNode *next_group;
    GArray *batch; /* the blocks of one group */
    const struct placed_block *at, *end;
};

void block_cursor_init(struct block_cursor *cursor, const struct block_table *table);
void block_cursor_clear(struct block_cursor *cursor);

/* The current block, or NULL after the last. `cursor->at++` moves on. */
static inline const struct placed_block *block_cursor_peek(struct block_cursor *cursor);

/* For going by groups, once `at` has reached `end`: the next group, or NULL after the last; and
 * moving into it, or past it. */
const struct bucket_group *block_cursor_next_group(const struct block_cursor *cursor);
void block_cursor_enter_group(struct block_cursor *cursor);
void block_cursor_skip_group(struct block_cursor *cursor);

#include "common/model/block_table_inline.h"

#endif
