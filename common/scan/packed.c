#include "common/scan/packed.h"

#include <string.h>

enum {
    FILTER_SHIFT = 16,
    FILTER_ENTRIES = 1 << 16,
    MOST_BITS_DROPPED = 6, /* from a pointer to a block that is aligned to a cache line */
};

struct packed_search {
    const struct block_index *index;
    unsigned word_bytes, address_bits;
    uint64_t mask;
    bool near_sought[FILTER_ENTRIES]; /* spares most lookups */
};

static size_t filter_entry(uint64_t address)
{
    return (address >> FILTER_SHIFT ^ address >> 2 * FILTER_SHIFT) % FILTER_ENTRIES;
}

struct packed_search *packed_search_new(const struct block_index *index, const uint32_t *labels,
                                        unsigned word_bytes, uint64_t mask)
{
    struct packed_search *search = NULL;
    for (uint32_t i = 0; i < index->count; i++) {
        if (labels[i] != 0)
            continue;
        if (search == NULL)
            search = g_new0(struct packed_search, 1);
        const struct scan_block *block = &index->blocks[i];
        uint64_t last = (block->address + block->size_bytes) >> FILTER_SHIFT;
        for (uint64_t at = block->address >> FILTER_SHIFT; at <= last; at++)
            search->near_sought[filter_entry(at << FILTER_SHIFT)] = true;
    }
    if (search != NULL) {
        search->index = index;
        search->word_bytes = word_bytes;
        search->address_bits = g_bit_storage(index->low + index->extent);
        search->mask = mask;
    }
    return search;
}

static uint32_t block_starting_at(const struct packed_search *search, uint64_t address)
{
    if (!search->near_sought[filter_entry(address)])
        return NO_BLOCK;
    uint32_t block = block_index_find(search->index, address);
    return block != NO_BLOCK && search->index->blocks[block].address == address ? block : NO_BLOCK;
}

/* Where addresses are short, text and numbers resemble them, so unaligned bytes must give the very
 * start of a block. */
static uint32_t block_pointed_to(const struct packed_search *search, uint64_t address, bool aligned)
{
    if (address <= UINT32_MAX && !aligned)
        return block_starting_at(search, address);
    uint32_t block = block_index_find(search->index, address);
    /* Tags take the bits that malloc's alignment leaves free. */
    return block != NO_BLOCK
               ? block
               : block_starting_at(search, address & -(uint64_t)(2 * search->word_bytes));
}

/* A heap's addresses are all as long, so a word's length tells how far it was shifted. */
static uint32_t block_shifted_to(const struct packed_search *search, uint64_t word)
{
    int shift = (int)g_bit_storage(word) - (int)search->address_bits;
    if (search->address_bits <= 32 || shift == 0 || shift < -MOST_BITS_DROPPED)
        return NO_BLOCK;
    uint64_t address = shift > 0 ? word >> shift : word << -shift;
    return block_starting_at(search, address & -(uint64_t)search->word_bytes);
}

/* Without randomisation addresses begin 0x555555, so a pointer that is read a byte or two early
 * looks like another, with the rest of those digits as its tag. */
static bool is_read_early(uint64_t word)
{
    uint64_t highest_byte = word >> 40 & 0xff, tag = word >> 48;
    return tag != 0 && (tag == highest_byte || tag == highest_byte * 0x101);
}

/* Bytes past the end read as zero, as a pointer of six bytes may come last. */
static uint64_t word_at(const struct packed_search *search, const uint8_t *bytes, uint64_t left)
{
    if (left >= search->word_bytes)
        return word_from(bytes, search->word_bytes);
    uint8_t padded[sizeof(uint64_t)] = {0};
    memcpy(padded, bytes, left);
    return word_from(padded, search->word_bytes);
}

void packed_search_piece(const struct packed_search *search, struct memory_piece piece,
                         packed_found *found, void *context)
{
    for (uint64_t at = piece.start; at < piece.end; at++) {
        uint64_t word = word_at(search, piece.bytes + (at - piece.start), piece.end - at);
        bool aligned = (at & (search->word_bytes - 1)) == 0;
        uint32_t block = NO_BLOCK;
        if (search->near_sought[filter_entry(word & search->mask)] && !is_read_early(word))
            block = block_pointed_to(search, word & search->mask, aligned);
        if (block == NO_BLOCK && aligned)
            block = block_shifted_to(search, word);
        if (block != NO_BLOCK)
            found(context, at, block);
    }
}
