/* Analyses one process's snapshots and writes every table that has a snapshot_id, blocks aside. */
#ifndef ANALYZER_STORE_SNAPSHOT_ROWS_H
#define ANALYZER_STORE_SNAPSHOT_ROWS_H

#include "analyzer/store/history.h"
#include "analyzer/store/store.h"
#include "common/model/process.h"

struct snapshot_rows {
    struct rows *rows;
    enum store_detail detail;
    struct process *process;
    uint32_t snapshot; /* the one being written */
    struct history holes, pages, pins;
};

struct snapshot_facts {
    uint32_t id;
    const struct trace_snapshot *taken; /* NULL to derive the end of the process */
    size_t stack_count;                 /* above every stack's number */
    bool has_living_parent;             /* the one that it was forked from */
};

/* `process` has started. */
void snapshot_rows_init(struct snapshot_rows *writer, struct rows *rows, enum store_detail detail,
                        struct process *process);
void snapshot_rows_close(struct snapshot_rows *writer);

/* The process has applied the snapshot's record, if there is one, and nothing since. */
void snapshot_rows_write(struct snapshot_rows *writer, const struct snapshot_facts *facts);

#endif
