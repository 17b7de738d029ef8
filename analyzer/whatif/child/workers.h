/* Real threads that take turns: exactly one runs at a time, so the script's order is kept while
 * the allocator sees the threads that the program had. Starting and ending one takes nothing from
 * the allocator. Only the thread whose turn it is may call these. */
#ifndef ANALYZER_WHATIF_CHILD_WORKERS_H
#define ANALYZER_WHATIF_CHILD_WORKERS_H

#include <stdbool.h>
#include <stddef.h>

/* The caller becomes worker 0. Each other worker calls `run` on its first turn, and exits when
 * that returns. */
void workers_init(size_t count, void (*run)(void));

/* Gives the turn to a worker and waits for the caller's next. Returns false if the caller is to
 * exit instead. */
bool workers_switch(size_t worker);

/* Returns once that worker's thread is gone and the allocator has cleaned up after it. */
void workers_end(size_t worker);

/* Returns in a forked child whose only worker is the caller. The parent exits as the child does. */
void workers_fork(void);

#endif
