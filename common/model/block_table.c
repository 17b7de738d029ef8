#include "common/model/block_table.h"

enum { MIN_SLOTS_LOG2 = 4, MAX_BUCKET_BLOCKS = BUCKET_SPAN_BYTES / 8 };

_Static_assert(sizeof(struct block) == 32, "a live block costs 32 bytes");

static void allocate_slots(struct block_table *table, unsigned count_log2)
{
    table->slots = g_new0(struct bucket_slot, (size_t)1 << count_log2);
    table->mask = ((size_t)1 << count_log2) - 1;
    table->shift = 64 - count_log2;
    table->used = 0;
}

void block_table_init(struct block_table *table)
{
    allocate_slots(table, MIN_SLOTS_LOG2);
}

void block_table_copy(struct block_table *table, const struct block_table *original)
{
    *table = *original;
    table->slots = g_memdup2(original->slots, (original->mask + 1) * sizeof *table->slots);
    for (size_t i = 0; i <= table->mask; i++) {
        if (table->slots[i].bucket != NULL)
            table->slots[i].bucket->owners++;
    }
}

static void bucket_drop(struct bucket *bucket)
{
    if (bucket != NULL && --bucket->owners == 0)
        g_free(bucket);
}

void block_table_clear(struct block_table *table)
{
    for (size_t i = 0; i <= table->mask; i++)
        bucket_drop(table->slots[i].bucket);
    g_free(table->slots);
}

static bool is_occupied(const struct bucket_slot *slot)
{
    return slot->bucket != NULL && slot->bucket->live > 0;
}

/* Drops the empty buckets, and leaves the table at most a third full. */
static void rehash(struct block_table *table)
{
    struct block_table old = *table;
    size_t occupied = 0;
    for (size_t i = 0; i <= old.mask; i++)
        occupied += is_occupied(&old.slots[i]);
    allocate_slots(table, MAX(g_bit_storage(occupied * 3), MIN_SLOTS_LOG2));
    for (size_t i = 0; i <= old.mask; i++) {
        if (is_occupied(&old.slots[i]))
            *block_table_slot(table, old.slots[i].key) = old.slots[i];
        else
            bucket_drop(old.slots[i].bucket);
    }
    table->used = occupied;
    g_free(old.slots);
}

static size_t bucket_bytes(unsigned capacity)
{
    return sizeof(struct bucket) + capacity * sizeof(struct block);
}

struct bucket_slot *block_table_add_bucket(struct block_table *table, uint64_t key)
{
    if (table->used > table->mask / 2)
        rehash(table);
    struct bucket_slot *slot = block_table_slot(table, key);
    slot->key = key;
    slot->bucket = g_malloc(bucket_bytes(1));
    *slot->bucket = (struct bucket){.owners = 1, .capacity = 1};
    table->used++;
    return slot;
}

struct bucket *bucket_unshare(struct bucket_slot *slot)
{
    slot->bucket->owners--;
    slot->bucket = g_memdup2(slot->bucket, bucket_bytes(slot->bucket->capacity));
    slot->bucket->owners = 1;
    return slot->bucket;
}

static void add_start(struct bucket *bucket, unsigned bit)
{
    bucket->starts[bit / 64] |= UINT64_C(1) << bit % 64;
    for (unsigned word = 0; word < G_N_ELEMENTS(bucket->before); word++)
        bucket->before[word] += word > bit / 64;
    bucket->count++;
}

static void drop_free_places(struct bucket *bucket)
{
    unsigned count = bucket->count;
    memset(bucket->starts, 0, sizeof bucket->starts);
    memset(bucket->before, 0, sizeof bucket->before);
    bucket->count = 0;
    for (unsigned i = 0; i < count; i++) {
        if (bucket->blocks[i].id == 0)
            continue;
        bucket->blocks[bucket->count] = bucket->blocks[i];
        add_start(bucket, bucket->blocks[i].offset / 8);
    }
}

/* A heap usually fills a page from its start, so the blocks so far say how many will come. */
static unsigned grown_capacity(const struct bucket *bucket, unsigned bit)
{
    unsigned count = bucket->count, first = bucket->blocks[0].offset / 8;
    unsigned least = count + count / 4 + 1, most = count < 16 ? count * 4 : count * 3 / 2;
    unsigned expected =
        bit > first ? count * (MAX_BUCKET_BLOCKS - first) / (bit - first) + 1 : most;
    unsigned capacity = CLAMP(expected, least, most);
    return MIN(capacity, MAX_BUCKET_BLOCKS);
}

struct block *bucket_make_place(struct bucket_slot *slot, unsigned bit)
{
    struct bucket *bucket = slot->bucket;
    if (bucket->count == bucket->capacity && bucket->live * 4 <= bucket->count * 3)
        drop_free_places(bucket);
    if (bucket->count == bucket->capacity) {
        bucket->capacity = grown_capacity(bucket, bit);
        bucket = slot->bucket = g_realloc(bucket, bucket_bytes(bucket->capacity));
    }
    unsigned rank = bucket_rank(bucket, bit);
    INVARIANT(bucket->owners == 1 && rank <= bucket->count && bucket->count < bucket->capacity);
    struct block *place = &bucket->blocks[rank];
    if (rank < bucket->count)
        memmove(place + 1, place, (bucket->count - rank) * sizeof *place);
    add_start(bucket, bit);
    place->id = 0;
    return place;
}

const struct block *block_table_find(const struct block_table *table, uint64_t address)
{
    const struct bucket *bucket = block_table_slot(table, bucket_key(address))->bucket;
    if (bucket == NULL || !bucket_has(bucket, bucket_bit(address)))
        return NULL;
    const struct block *block = &bucket->blocks[bucket_rank(bucket, bucket_bit(address))];
    return block->id != 0 ? block : NULL;
}

/* For struct bucket_slot and struct placed_block, which both start with an address. */
static int compare_addresses(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void block_cursor_init(struct block_cursor *cursor, const struct block_table *table)
{
    *cursor = (struct block_cursor){
        .slots = g_array_sized_new(FALSE, FALSE, sizeof(struct bucket_slot), table->used),
        .batch = g_array_new(FALSE, FALSE, sizeof(struct placed_block)),
    };
    for (size_t i = 0; i <= table->mask; i++) {
        if (is_occupied(&table->slots[i]))
            g_array_append_val(cursor->slots, table->slots[i]);
    }
    g_array_sort(cursor->slots, compare_addresses);
}

void block_cursor_clear(struct block_cursor *cursor)
{
    g_array_unref(cursor->slots);
    g_array_unref(cursor->batch);
}

static void append_bucket(GArray *batch, uint64_t base, const struct bucket *bucket)
{
    guint first = batch->len;
    g_array_set_size(batch, first + bucket->live);
    struct placed_block *out = &g_array_index(batch, struct placed_block, first);
    for (const struct block *block = bucket->blocks; block < bucket->blocks + bucket->count;
         block++) {
        if (block->id != 0)
            *out++ = (struct placed_block){base + block->offset, block};
    }
    INVARIANT(out == &g_array_index(batch, struct placed_block, batch->len));
}

bool block_cursor_refill(struct block_cursor *cursor)
{
    if (cursor->next_slot == cursor->slots->len)
        return false;
    const struct bucket_slot *slots = (const struct bucket_slot *)cursor->slots->data;
    size_t first = cursor->next_slot;
    uint64_t base = slots[first].key & -(uint64_t)BUCKET_SPAN_BYTES;
    g_array_set_size(cursor->batch, 0);
    while (cursor->next_slot < cursor->slots->len &&
           slots[cursor->next_slot].key < base + BUCKET_SPAN_BYTES)
        append_bucket(cursor->batch, base, slots[cursor->next_slot++].bucket);
    if (cursor->next_slot > first + 1)
        g_array_sort(cursor->batch, compare_addresses);
    if (cursor->next_slot + 2 < cursor->slots->len)
        __builtin_prefetch(slots[cursor->next_slot + 2].bucket);
    cursor->at = (const struct placed_block *)cursor->batch->data;
    cursor->end = cursor->at + cursor->batch->len;
    return true;
}
