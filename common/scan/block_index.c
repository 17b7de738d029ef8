#include "common/scan/block_index.h"

enum { ZONE_GAP_BYTES = 16 << 20 };

struct zone {
    uint64_t start, end;
    uint32_t first_slot;
    unsigned shift; /* log2 of the bytes in a slot */
};

static uint64_t end_of(const struct scan_block *block)
{
    return block->address + MAX(block->size_bytes, 1);
}

static void add_zone(struct block_index *index, uint32_t first, uint32_t last)
{
    struct zone zone = {index->blocks[first].address, end_of(&index->blocks[last]),
                        index->slots->len, 0};
    while ((zone.end - zone.start) >> zone.shift > last - first)
        zone.shift++;
    uint32_t block = first;
    for (uint64_t at = zone.start; at < zone.end; at += UINT64_C(1) << zone.shift) {
        while (end_of(&index->blocks[block]) <= at)
            block++;
        g_array_append_val(index->slots, block);
    }
    g_array_append_val(index->slots, last);
    g_array_append_val(index->zones, zone);
    index->extent = zone.end - index->low;
}

void block_index_init(struct block_index *index, const GArray *list)
{
    const struct scan_block *blocks = (const void *)list->data;
    *index = (struct block_index){
        .blocks = blocks,
        .count = list->len,
        .low = list->len > 0 ? blocks[0].address : 0,
        .zones = g_array_new(FALSE, FALSE, sizeof(struct zone)),
        .slots = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
    };
    for (uint32_t first = 0, last = 0; last < list->len; last++) {
        if (last + 1 == list->len ||
            blocks[last + 1].address > end_of(&blocks[last]) + ZONE_GAP_BYTES) {
            add_zone(index, first, last);
            first = last + 1;
        }
    }
}

void block_index_clear(struct block_index *index)
{
    g_array_unref(index->zones);
    g_array_unref(index->slots);
}

/* The first zone that ends after `address`, or NULL. */
static const struct zone *zone_from(const struct block_index *index, uint64_t address)
{
    const struct zone *zones = (const void *)index->zones->data;
    uint32_t low = 0, high = index->zones->len;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (zones[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < index->zones->len ? &zones[low] : NULL;
}

/* An address before the zone gets its first slot. */
static const uint32_t *slot_of(const struct block_index *index, const struct zone *zone,
                               uint64_t address)
{
    return &g_array_index(index->slots, uint32_t, zone->first_slot) +
           ((MAX(address, zone->start) - zone->start) >> zone->shift);
}

uint32_t block_index_from(const struct block_index *index, uint64_t address)
{
    const struct zone *zone = zone_from(index, address);
    if (zone == NULL)
        return index->count;
    const uint32_t *slot = slot_of(index, zone, address);
    uint32_t low = slot[0], high = slot[1];
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (end_of(&index->blocks[middle]) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void block_index_prefetch(const struct block_index *index, const uint64_t *addresses, size_t count,
                          const uint32_t *labels)
{
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(slot_of(index, zone_from(index, addresses[i]), addresses[i]));
    for (size_t i = 0; i < count; i++) {
        uint32_t block = *slot_of(index, zone_from(index, addresses[i]), addresses[i]);
        __builtin_prefetch(&index->blocks[block]);
        __builtin_prefetch(&index->blocks[block + 1]);
        __builtin_prefetch(&labels[block]);
    }
}
