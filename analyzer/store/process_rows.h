/* Writes the rows of one process image, as load.c passes on what the model says of it. */
#ifndef ANALYZER_STORE_PROCESS_ROWS_H
#define ANALYZER_STORE_PROCESS_ROWS_H

#include "analyzer/store/history.h"
#include "analyzer/store/store.h"
#include "common/model/census.h"

/* A process's listener_data. */
struct process_rows {
    struct rows *rows;
    enum store_detail detail;
    struct process *process;

    uint64_t last_seen_id; /* the newest block at its latest snapshot or fork */
    uint64_t block_count, disowned_count;
    GArray *ancestry; /* where the blocks that it inherited are */

    uint32_t snapshot;     /* the one being written */
    struct census *census; /* of that one */
    uint64_t pinned_bytes; /* by malloc's blocks, at the latest one */
    struct history holes, pages, pins;
    struct sweep_memo *memo;
};

/* process_rows.c: what is known only when the process or the segment ends. */
void write_process(const struct process_rows *writer, const struct trace_process_end *end);
void write_segment(struct rows *rows, uint32_t process, const struct segment *segment);
const char *memory_type_name(enum memory_type type);

/* snapshot_rows.c: every table that has a snapshot_id. `taken` is as for census_take(). */
void snapshot_rows_init(struct process_rows *writer);
void snapshot_rows_close(struct process_rows *writer);
void write_snapshot(struct process_rows *writer, uint32_t id, const struct trace_snapshot *taken);

/* block_rows.c, from STORE_BLOCKS up. A block gets a row in _blocks only if it lived through a
 * snapshot or a fork, and only in the process that allocated it. `parent` is forking, or NULL. */
void block_rows_init(struct process_rows *writer, struct process_rows *parent);
void block_rows_close(struct process_rows *writer);
void write_block_ranges(struct process_rows *writer);

/* holding_rows.c: the first as the process ends, the second for each snapshot. */
void write_threads(struct rows *rows, const struct process *process);
void write_held(const struct process_rows *writer);

/* pool_rows.c */
void write_pool(struct rows *rows, uint32_t process, const struct pool *pool, bool destroyed);
void write_pool_figures(struct rows *rows, const struct process *process, uint32_t snapshot);
void write_pool_misuse(struct rows *rows, const struct process *process);

#endif
