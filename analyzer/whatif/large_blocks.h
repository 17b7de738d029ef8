/* Decides how much of each large block the replay writes to.
 *
 * Programs often leave most of a large block untouched, and a trace does not record writes. A
 * block that a snapshot saw is written to where it was resident. One that none saw is taken to be
 * as full as those from the same stack that were seen, or else full, within what its lifetime and
 * the process's peak allow. */
#ifndef ANALYZER_WHATIF_LARGE_BLOCKS_H
#define ANALYZER_WHATIF_LARGE_BLOCKS_H

#include "analyzer/whatif/writer.h"
#include "common/trace/records.h"

struct large_blocks;
struct large_block;

/* At first it writes no steps and only learns how full each stack's blocks are. */
struct large_blocks *large_blocks_new(uint64_t peak_resident_bytes);
void large_blocks_free(struct large_blocks *blocks);

/* Forgets the blocks but not what it learnt, and from now on writes STEP_TOUCH to `writer`. */
void large_blocks_restart(struct large_blocks *blocks, struct script_writer *writer);

/* Notes an allocation, if it is large. `resized` is what large_blocks_take() gave for the block
 * that it replaces, or NULL, and is consumed. */
void large_blocks_add(struct large_blocks *blocks, const struct trace_heap_event *event,
                      uint32_t slot, struct large_block *resized);

/* Call before the step that frees or resizes the block. Returns it, or NULL if it is not large.
 * Pass the result to large_blocks_add(), large_blocks_put_back() or g_free(). */
struct large_block *large_blocks_take(struct large_blocks *blocks, uint64_t address,
                                      uint64_t time_ns);
void large_blocks_put_back(struct large_blocks *blocks, struct large_block *block);

void large_blocks_observe(struct large_blocks *blocks, const struct trace_snapshot *snapshot,
                          uint64_t time_ns);

/* Writes to the live blocks that no snapshot has seen. */
void large_blocks_finish(struct large_blocks *blocks, uint64_t time_ns);

#endif
