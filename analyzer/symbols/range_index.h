/* Finds which of many address ranges holds an address. Ranges may overlap. */
#ifndef ANALYZER_SYMBOLS_RANGE_INDEX_H
#define ANALYZER_SYMBOLS_RANGE_INDEX_H

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

struct range_index;

struct range_index *range_index_new(void);
void range_index_free(struct range_index *index);

/* Adds [start, end), unless it is empty or starts at 0, where linkers put discarded code. */
void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint32_t value);

/* Adds every range of a DIE. Returns whether it has any. */
bool range_index_add_die(struct range_index *index, Dwarf_Die *die, uint32_t value);

/* Gives the value of the range that holds `address` and starts last; of ranges that start
 * together, the lowest value. The first call after an addition sorts. */
bool range_index_find(struct range_index *index, uint64_t address, uint32_t *value);

#endif
