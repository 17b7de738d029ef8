/* Finds where a process that has exited began its teardown: the final release of its memory,
 * whether by destructors, exit handlers or an interpreter's shutdown. */
#ifndef COMMON_MODEL_TEARDOWN_H
#define COMMON_MODEL_TEARDOWN_H

#include "common/model/timeline.h"

/* The time of the last sample before it, or UNKNOWN if there was none. `pinned_bytes` is what
 * malloc's blocks pinned at the end. */
uint64_t teardown_start(const struct timeline *timeline, uint64_t pinned_bytes);

#endif
