#include "common/model/block_table.h"

enum { MIN_SLOTS_LOG2 = 4, MAX_BUCKET_BLOCKS = BUCKET_SPAN_BYTES / 8 };
enum { GROUP_BIT_BYTES = GROUP_SPAN_BYTES / 64, PREFETCHED_BLOCKS = 128 };

/* Sends the next change of a bucket down the slow path, as sharing it does. */
#define WALKED (UINT32_C(1) << 31)

_Static_assert(sizeof(struct block) == 32, "a live block costs 32 bytes");

/* For struct bucket_group and struct placed_block, which both start with an address. */
static int compare_addresses(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static GTree *groups_new(void)
{
    return g_tree_new_full(compare_addresses, NULL, g_free, NULL);
}

static struct bucket_group *add_group(struct block_table *table, const struct bucket_group *group)
{
    struct bucket_group *copy = g_memdup2(group, sizeof *group);
    g_tree_insert(table->groups, copy, copy);
    return copy;
}

static void note_change(struct block_table *table, uint64_t key)
{
    struct bucket_group empty = {.address = key & -(uint64_t)GROUP_SPAN_BYTES};
    struct bucket_group *group = g_tree_lookup(table->groups, &empty);
    if (group == NULL)
        group = add_group(table, &empty);
    group->version = ++table->last_version;
    group->buckets |= UINT64_C(1) << key % GROUP_SPAN_BYTES / GROUP_BIT_BYTES;
    group->remainders |= 1 << key % 8;
}

static void allocate_slots(struct block_table *table, unsigned count_log2)
{
    table->slots = g_new0(struct bucket_slot, (size_t)1 << count_log2);
    table->mask = ((size_t)1 << count_log2) - 1;
    table->shift = 64 - count_log2;
    table->used = 0;
    table->groups = groups_new();
}

void block_table_init(struct block_table *table)
{
    table->last_version = 0;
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
    table->groups = groups_new();
    for (GTreeNode *node = g_tree_node_first(original->groups); node; node = g_tree_node_next(node))
        add_group(table, g_tree_node_key(node));
}

static void bucket_drop(struct bucket *bucket)
{
    if (bucket != NULL && (--bucket->owners & ~WALKED) == 0)
        g_free(bucket);
}

void block_table_clear(struct block_table *table)
{
    for (size_t i = 0; i <= table->mask; i++)
        bucket_drop(table->slots[i].bucket);
    g_free(table->slots);
    g_tree_unref(table->groups);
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
        if (is_occupied(&old.slots[i])) {
            *block_table_slot(table, old.slots[i].key) = old.slots[i];
            note_change(table, old.slots[i].key);
        } else {
            bucket_drop(old.slots[i].bucket);
        }
    }
    table->used = occupied;
    g_free(old.slots);
    g_tree_unref(old.groups);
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
    note_change(table, key);
    return slot;
}

struct bucket *bucket_claim(struct block_table *table, struct bucket_slot *slot)
{
    note_change(table, slot->key);
    if ((slot->bucket->owners & ~WALKED) > 1) {
        slot->bucket->owners--;
        slot->bucket = g_memdup2(slot->bucket, bucket_bytes(slot->bucket->capacity));
    }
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

void block_cursor_init(struct block_cursor *cursor, const struct block_table *table)
{
    *cursor = (struct block_cursor){
        .table = table,
        .next_group = g_tree_node_first(table->groups),
        .batch = g_array_sized_new(FALSE, FALSE, sizeof(struct placed_block), 1),
    };
}

void block_cursor_clear(struct block_cursor *cursor)
{
    g_array_unref(cursor->batch);
}

static void append_bucket(GArray *batch, uint64_t base, struct bucket *bucket)
{
    if (bucket == NULL)
        return;
    bucket->owners |= WALKED;
    guint first = batch->len;
    g_array_set_size(batch, first + bucket->live);
    struct placed_block *out = &g_array_index(batch, struct placed_block, first);
    for (const struct block *block = bucket->blocks; block < bucket->blocks + bucket->count;
         block++) {
        __builtin_prefetch(block + PREFETCHED_BLOCKS); /* the next bucket mostly follows */
        if (block->id != 0)
            *out++ = (struct placed_block){base + block->offset, block};
    }
    INVARIANT(out == &g_array_index(batch, struct placed_block, batch->len));
}

const struct bucket_group *block_cursor_next_group(const struct block_cursor *cursor)
{
    return cursor->next_group != NULL ? g_tree_node_key(cursor->next_group) : NULL;
}

void block_cursor_skip_group(struct block_cursor *cursor)
{
    cursor->next_group = g_tree_node_next(cursor->next_group);
}

void block_cursor_enter_group(struct block_cursor *cursor)
{
    const struct bucket_group *group = g_tree_node_key(cursor->next_group);
    g_array_set_size(cursor->batch, 0);
    for (uint64_t left = group->buckets; left != 0; left &= left - 1) {
        uint64_t first = group->address + (uint64_t)__builtin_ctzll(left) * GROUP_BIT_BYTES;
        for (uint64_t base = first; base - first < GROUP_BIT_BYTES; base += BUCKET_SPAN_BYTES) {
            __builtin_prefetch(
                &cursor->table->slots[block_table_home(cursor->table, base + GROUP_BIT_BYTES)]);
            for (unsigned rest = group->remainders; rest != 0; rest &= rest - 1)
                append_bucket(cursor->batch, base,
                              block_table_slot(cursor->table, base + __builtin_ctz(rest))->bucket);
        }
    }
    if (count_bits(group->remainders) > 1)
        g_array_sort_with_data(cursor->batch, compare_addresses, NULL);
    cursor->at = (const struct placed_block *)cursor->batch->data;
    cursor->end = cursor->at + cursor->batch->len;
    block_cursor_skip_group(cursor);
}

bool block_cursor_refill(struct block_cursor *cursor)
{
    while (cursor->at == cursor->end && cursor->next_group != NULL)
        block_cursor_enter_group(cursor);
    return cursor->at != cursor->end;
}
