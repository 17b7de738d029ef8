/* The paths of block_table.h that every heap event takes. Include that header, not this one. */
#ifndef COMMON_MODEL_BLOCK_TABLE_INLINE_H
#define COMMON_MODEL_BLOCK_TABLE_INLINE_H

/* The slow paths, in block_table.c. */
struct bucket_slot *block_table_add_bucket(struct block_table *table, uint64_t key);
struct bucket *bucket_claim(struct block_table *table, struct bucket_slot *slot);
struct block *bucket_make_place(struct bucket_slot *slot, unsigned bit);
bool block_cursor_refill(struct block_cursor *cursor);

/* Addresses that are not multiples of 8 get buckets of their own. */
static inline uint64_t bucket_key(uint64_t address)
{
    return address & ~(uint64_t)(BUCKET_SPAN_BYTES - 8);
}

static inline unsigned bucket_bit(uint64_t address)
{
    return address % BUCKET_SPAN_BYTES / 8;
}

static inline size_t block_table_home(const struct block_table *table, uint64_t key)
{
    return (key / BUCKET_SPAN_BYTES * UINT64_C(0x9e3779b97f4a7c15)) >> table->shift;
}

/* The slot that has this key, or the unused one where it would go. */
static inline struct bucket_slot *block_table_slot(const struct block_table *table, uint64_t key)
{
    size_t index = block_table_home(table, key);
    while (table->slots[index].key != key && table->slots[index].bucket != NULL)
        index = (index + 1) & table->mask;
    return &table->slots[index];
}

/* __builtin_popcountll() is a library call unless the build assumes a recent CPU. */
static inline unsigned count_bits(uint64_t word)
{
    word -= word >> 1 & UINT64_C(0x5555555555555555);
    word = (word & UINT64_C(0x3333333333333333)) + (word >> 2 & UINT64_C(0x3333333333333333));
    word = (word + (word >> 4)) & UINT64_C(0x0f0f0f0f0f0f0f0f);
    return (word * UINT64_C(0x0101010101010101)) >> 56;
}

static inline bool bucket_has(const struct bucket *bucket, unsigned bit)
{
    return bucket->starts[bit / 64] >> bit % 64 & 1;
}

static inline unsigned bucket_rank(const struct bucket *bucket, unsigned bit)
{
    uint64_t lower = bucket->starts[bit / 64] & ((UINT64_C(1) << bit % 64) - 1);
    return bucket->before[bit / 64] + count_bits(lower);
}

static inline __attribute__((always_inline)) bool block_table_put(struct block_table *table,
                                                                  uint64_t address,
                                                                  const struct block *block,
                                                                  struct block *old)
{
    struct bucket_slot *slot = block_table_slot(table, bucket_key(address));
    if (G_UNLIKELY(slot->bucket == NULL))
        slot = block_table_add_bucket(table, bucket_key(address));
    struct bucket *bucket =
        G_LIKELY(slot->bucket->owners == 1) ? slot->bucket : bucket_claim(table, slot);
    unsigned bit = bucket_bit(address);
    struct block *place = bucket_has(bucket, bit) ? &bucket->blocks[bucket_rank(bucket, bit)]
                                                  : bucket_make_place(slot, bit);
    old->id = 0;
    if (G_UNLIKELY(place->id != 0))
        *old = *place;
    else
        slot->bucket->live++;
    /* A whole copy would load what narrower stores have just written, and stall. */
    *place = (struct block){block->id,          block->thread_id, block->size_bytes,
                            block->time_us,     block->is_object, address % BUCKET_SPAN_BYTES,
                            block->slack_bytes, block->stack};
    return slot->bucket->live == 1;
}

static inline __attribute__((always_inline)) bool
block_table_take(struct block_table *table, uint64_t address, struct block *old)
{
    struct bucket_slot *slot = block_table_slot(table, bucket_key(address));
    unsigned bit = bucket_bit(address);
    if (G_UNLIKELY(slot->bucket == NULL || !bucket_has(slot->bucket, bit)))
        return false;
    struct bucket *bucket =
        G_LIKELY(slot->bucket->owners == 1) ? slot->bucket : bucket_claim(table, slot);
    struct block *place = &bucket->blocks[bucket_rank(bucket, bit)];
    if (G_UNLIKELY(place->id == 0))
        return false;
    *old = *place;
    place->id = 0;
    bucket->live--;
    return true;
}

static inline const struct placed_block *block_cursor_peek(struct block_cursor *cursor)
{
    return cursor->at != cursor->end || block_cursor_refill(cursor) ? cursor->at : NULL;
}

#endif
