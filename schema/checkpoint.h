/* The parts of TRACE_CHECKPOINT, which stand for the events that a window has dropped.
 *
 * The record is: part, text, number of rows, and then the rows' numbers, column by column. A column
 * marked "~" holds each value's difference from the one above, with the sign in bit 0. All parts
 * but the first two belong to the current process. Times are in ns unless marked, and a value of
 * 2^64 - 1 is unknown. common/model says what each figure means.
 *
 * Before each snapshot, fork and end that is kept, the parts up to CHECKPOINT_POOL_RANGE bring the
 * process to its state at that moment. The later parts come once, at its end or the checkpoint's.
 */
#ifndef SCHEMA_CHECKPOINT_H
#define SCHEMA_CHECKPOINT_H

enum checkpoint_part {
    /* The last process, fork, segment and pool so far. Those not defined here have been dropped. */
    CHECKPOINT_NUMBERS,
    /* How many process images have been dropped. The last part: every later event is present. */
    CHECKPOINT_END,

    CHECKPOINT_FREED, /* ~address, ~time in us: of a block that an earlier moment had */
    /* ~address, size, slack, stack, ~time in us, ~thread: of a new one. The weight of one of
     * pymalloc's objects is above the 32 bits of its slack. */
    CHECKPOINT_BLOCK,
    /* Empties the address space and the last uses. Epoch, largest freed chunk, peak mapped and
     * committed bytes, and the last uses' live and peak bytes. */
    CHECKPOINT_STATE,
    /* Text path. Its lowest range's address, size and flags; whether it is the brk heap; id,
     * address, size, peak committed, recommitted, reused, purged and refilled bytes, created,
     * released, epoch, stack, type, origin, inherited, holds blocks, is an arena. */
    CHECKPOINT_SEGMENT,
    /* checkpoint_range_kind, ~address, size, flags, ~an address in its segment */
    CHECKPOINT_RANGE,
    CHECKPOINT_USE,        /* ~point, stack, size, ~owner, ~freer, ~owner's events, flags */
    CHECKPOINT_USE_THREAD, /* thread, events, ended */
    /* Text name. Handle, id, stack, inherited, capacity, fresh and reused segments. */
    CHECKPOINT_POOL,
    CHECKPOINT_POOL_RANGE, /* ~pool's handle, is a block, ~address, size, stack, inherited */

    /* Text title. Last seen, peak live bytes, unmatched frees, sampled since its last map, the
     * three peaks of its samples, and the latest sample: time, three sizes, live bytes. */
    CHECKPOINT_TOTALS,
    CHECKPOINT_SAMPLE, /* ~time, ~three sizes, ~live bytes, ~the timeline's stride and taken */
    CHECKPOINT_SITE,   /* ~stack, allocations, their bytes, peak bytes, temporary, last tag */
    /* Stack, type, calls; mapped, reserved, committed, decommitted, unmapped and purged bytes. */
    CHECKPOINT_MAPPING_TOTAL,
    /* Text name. Id, creator's stack, handle, segment, started, ended, released, joined, detached.
     */
    CHECKPOINT_THREAD,
    CHECKPOINT_CREATION, /* text name; token, stack: of a thread that has yet to start */
    /* Thread, its newest block if live, checkpoint_resize, the resized block's address and size */
    CHECKPOINT_HEAP_THREAD,
    /* Text limit. The thread whose latest it is, or 0 once it is counted; stack, call, size, errno,
     * prot, flags, three limits, time, count, snapshot, cause, limit, free and largest free bytes.
     */
    CHECKPOINT_FAILURE,
    CHECKPOINT_MISUSE, /* pool, stack, kind, count, first time */
    CHECKPOINT_PARTS
};

enum checkpoint_range_kind { CHECKPOINT_MAPPED, CHECKPOINT_PURGED, CHECKPOINT_UNMAPPED };

enum checkpoint_resize {
    CHECKPOINT_NOT_RESIZING,
    CHECKPOINT_RESIZING,
    CHECKPOINT_RESIZING_REPLACED, /* another block has the address by now */
};

enum { CHECKPOINT_MAX_ROWS = 4096, CHECKPOINT_MAX_COLUMNS = 24 }; /* of one record */

#endif
