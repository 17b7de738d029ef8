/* Finds pointers that are not plain aligned words: those in a packed structure, in six bytes or a
 * bit field, shifted, or with a tag that leads past a small block. Private to this folder.
 *
 * This reads at every byte, so it is done last, and only for the blocks that would be lost.
 */
#ifndef COMMON_SCAN_PACKED_H
#define COMMON_SCAN_PACKED_H

#include "common/scan/block_index.h"

struct packed_search;

/* Gets a block, and the address of the bytes that may point to it. */
typedef void packed_found(void *context, uint64_t address, uint32_t block);

/* Seeks the blocks whose entry of `labels` is 0; NULL if there is none. `mask` has the bits that
 * addresses use. The caller frees it with g_free(). */
struct packed_search *packed_search_new(const struct block_index *index, const uint32_t *labels,
                                        unsigned word_bytes, uint64_t mask);

/* Reports every pointer to those blocks, plain ones included, and may report other blocks. */
void packed_search_piece(const struct packed_search *search, struct memory_piece piece,
                         packed_found *found, void *context);

#endif
