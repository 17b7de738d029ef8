/* Decides how much of each large block the replay writes to.
 *
 * Programs often leave most of a large block untouched, and a trace does not record writes. A
 * block that a snapshot saw is written to where it was resident. One that none saw is taken to be
 * as full as those from the same stack that were seen, or else full, within what its lifetime and
 * the process's peak allow. */
#ifndef ANALYZER_WHATIF_LARGE_BLOCKS_H
#define ANALYZER_WHATIF_LARGE_BLOCKS_H

#include "analyzer/whatif/writer.h"
#include "common/model/block_table.h"
#include "common/trace/records.h"

struct large_blocks;

/* At first it writes no steps and only learns how full each stack's blocks are. */
struct large_blocks *large_blocks_new(uint64_t peak_resident_bytes);
void large_blocks_free(struct large_blocks *blocks);

/* Forgets the blocks but not what it learnt, and from now on writes STEP_TOUCH to `writer`. */
void large_blocks_restart(struct large_blocks *blocks, struct script_writer *writer);

/* For a heap event, as a block_listener hears it. Call it before writing the event's own step. */
void large_blocks_apply(struct large_blocks *blocks, const struct trace_heap_event *event,
                        const struct block *old, uint64_t new_id, uint32_t slot);

/* `record` is a TRACE_SNAPSHOT. */
void large_blocks_observe(struct large_blocks *blocks, const struct trace_record *record,
                          uint64_t page_bytes);

/* Writes to the live blocks that no snapshot has seen. */
void large_blocks_finish(struct large_blocks *blocks, uint64_t time_ns);

#endif
