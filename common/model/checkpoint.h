/* Saves a process's state as the rows of a checkpoint, and restores it from them.
 *
 * Restoring gives the same figures as the events would have, but for the numbers of blocks. What
 * is added to `struct process` must be saved here, unless it follows from the live blocks or from a
 * snapshot's own records. Any rows that the reader accepts are safe, in any order.
 */
#ifndef COMMON_MODEL_CHECKPOINT_H
#define COMMON_MODEL_CHECKPOINT_H

#include "common/model/process.h"

/* The live blocks whose ids are above `saved_id`, oldest first. */
void checkpoint_save_blocks(const struct process *process, uint64_t saved_id,
                            const struct checkpoint_sink *sink);
/* What a snapshot or a fork needs beside them. Any `released` segments are saved too. */
void checkpoint_save_state(const struct process *process, const GArray *released,
                           const struct checkpoint_sink *sink);
void checkpoint_save_pool(const struct pool *pool, const struct checkpoint_sink *sink);
/* The rest, once for each process. Of its past threads it saves those that were there at one of the
 * `moments`: rising times, as uint64_t. */
void checkpoint_save_totals(const struct process *process, const GArray *moments,
                            const struct checkpoint_sink *sink);

/* Sets ids aside, up to these, for the rows that follow. */
void checkpoint_skip_ids(struct model_context *context, uint64_t last_segment, uint64_t last_pool);
void checkpoint_restore(struct process *process, const struct trace_checkpoint *rows);

#endif
