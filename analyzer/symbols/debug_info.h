/* Lines and inlined calls from one file's DWARF.
 *
 * libdw's own searches by address need .debug_aranges, which clang omits, and find no scopes after
 * link-time optimisation. This indexes the units' ranges itself, and a unit's functions when an
 * address first falls in it.
 */
#ifndef ANALYZER_SYMBOLS_DEBUG_INFO_H
#define ANALYZER_SYMBOLS_DEBUG_INFO_H

#include "analyzer/symbols/locator.h"

struct debug_info;

/* Returns NULL if the DWARF cannot be read, or needs a supplementary (dwz) file that `locator`
 * does not find. `file` and `strings` must outlive the result. */
struct debug_info *debug_info_new(const struct elf_file *file, struct locator *locator,
                                  GStringChunk *strings);
void debug_info_free(struct debug_info *info);

/* Fills the empty array `frames` with the struct symbol_frame at `address`, innermost first, or
 * with nothing. Sets `function` and `symbol` (either may be NULL), `file`, `line` and `inlined`. */
void debug_info_frames(struct debug_info *info, uint64_t address, GArray *frames);

#endif
