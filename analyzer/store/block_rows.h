/* Writes one process's blocks: _blocks, _block_ranges and _disowned, and with STORE_ALLOCATIONS
 * _allocations and _frees. Below STORE_BLOCKS it writes nothing.
 *
 * A block gets a row only if it lived through a snapshot or a fork, and only one, in the process
 * that allocated it.
 */
#ifndef ANALYZER_STORE_BLOCK_ROWS_H
#define ANALYZER_STORE_BLOCK_ROWS_H

#include "analyzer/store/rows.h"
#include "analyzer/store/store.h"
#include "common/model/process.h"

struct block_rows {
    struct rows *rows;
    enum store_detail detail;
    struct process *process;
    uint64_t last_seen_id; /* the newest block at its latest snapshot or fork */
    uint64_t row_count, disowned_count;
    GArray *ancestry; /* where the blocks that it inherited are */
};

/* Listens to `process`, so neither may move. `parent` is NULL unless it is being forked now. */
void block_rows_init(struct block_rows *blocks, struct rows *rows, enum store_detail detail,
                     struct process *process, struct block_rows *parent);
/* Writes the blocks that are still live. */
void block_rows_close(struct block_rows *blocks);

void block_rows_snapshot(struct block_rows *blocks, uint32_t snapshot);

#endif
