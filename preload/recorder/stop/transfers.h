/* System calls that move data, or wait on one descriptor. Interrupted, they give a short count, or
 * forget how much of the descriptor's timeout is left. */
#ifndef PRELOAD_RECORDER_STOP_TRANSFERS_H
#define PRELOAD_RECORDER_STOP_TRANSFERS_H

#include "preload/recorder/stop/continuation.h"

bool is_transfer(int64_t number);

/* Adds the steps that are left of the call, if it needs any. `pid` is the process's. */
void transfer_plan(struct continuation *plan, pid_t pid, int64_t slept_us);

#endif
