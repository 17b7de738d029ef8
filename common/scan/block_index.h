/* Finds the block that an address points into, in constant time as a rule.
 *
 * Blocks that lie close together form a zone, which is cut into about as many slots as it has
 * blocks. A slot knows the first block that can cover it.
 */
#ifndef COMMON_SCAN_BLOCK_INDEX_H
#define COMMON_SCAN_BLOCK_INDEX_H

#include "common/scan/scan.h"

#define NO_BLOCK UINT32_MAX

struct block_index {
    const struct scan_block *blocks;
    uint32_t count;
    uint64_t low, extent; /* of all blocks together */
    GArray *zones, *slots;
};

void block_index_init(struct block_index *index, const GArray *blocks);
void block_index_clear(struct block_index *index);

/* The first block that ends after `address`; `count` if there is none. */
uint32_t block_index_from(const struct block_index *index, uint64_t address);

/* Starts to load what looking up these addresses will need, which lie within `extent`, and their
 * blocks' entries of `labels`. */
void block_index_prefetch(const struct block_index *index, const uint64_t *addresses, size_t count,
                          const uint32_t *labels);

/* The block whose requested bytes include `address`, or NO_BLOCK. An empty block has one byte. */
static inline uint32_t block_index_find(const struct block_index *index, uint64_t address)
{
    if (address - index->low >= index->extent)
        return NO_BLOCK;
    uint32_t block = block_index_from(index, address);
    return block < index->count && index->blocks[block].address <= address ? block : NO_BLOCK;
}

#endif
