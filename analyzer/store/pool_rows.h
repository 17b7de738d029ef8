/* Follows one process image's annotated pools, and writes _pools, _pool_figures, _pool_leaks and
 * _pool_misuse. */
#ifndef ANALYZER_STORE_POOL_ROWS_H
#define ANALYZER_STORE_POOL_ROWS_H

#include "analyzer/store/rows.h"

struct pool_rows {
    struct rows *rows;
    uint64_t *last_pool_id; /* shared by the recording's processes */
    uint32_t process;
    GTree *book;
    GTree *misuse; /* counts by pool, stack and kind */
};

/* `parent` is NULL, or the image that this one is a fork of. */
void pool_rows_init(struct pool_rows *pools, struct rows *rows, uint64_t *last_pool_id,
                    const struct pool_rows *parent);
void pool_rows_close(struct pool_rows *pools);

/* Call order: start, any number of apply and snapshot, end. */
void pool_rows_start(struct pool_rows *pools, uint32_t process);
void pool_rows_apply(struct pool_rows *pools, const struct trace_record *record);
void pool_rows_snapshot(struct pool_rows *pools, uint32_t snapshot);
void pool_rows_end(struct pool_rows *pools);

#endif
