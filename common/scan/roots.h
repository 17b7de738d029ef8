/* Where a scan starts, and whose each of those bytes is. Private to this folder. */
#ifndef COMMON_SCAN_ROOTS_H
#define COMMON_SCAN_ROOTS_H

#include "common/model/range_map.h"
#include "common/scan/scan.h"

/* Each range's flags are a trace_holder_kind, which says what its owner is: a module for a global,
 * a struct thread_registers for a thread, and a struct region for a mapping. Ranges may still
 * cover blocks. The caller clears the map. */
void roots_find(struct range_map *roots, const struct scan_input *input);

/* A new name for what holds the word at `address` in that range. `*end` gets the address up to
 * which the name is the same. */
char *root_name(const struct range *root, uint64_t address, uint64_t *end);

#endif
