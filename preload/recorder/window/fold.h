/* Folds the beginning of a trace into a checkpoint, after which its later chunks can follow as they
 * are: all that they refer to keeps its number.
 *
 * It replays the records through the model, and writes a process's state before each record that
 * retention.h keeps. A checkpoint folds like any other records, so nothing lasts between two folds.
 */
#ifndef PRELOAD_RECORDER_WINDOW_FOLD_H
#define PRELOAD_RECORDER_WINDOW_FOLD_H

#include <stdatomic.h>

#include "common/trace/file.h"
#include "common/trace/writer.h"

/* `file` must end outside a snapshot, and `out` be new. Returns 0 or an errno, which is ECANCELED
 * soon after another thread sets `cancelled`. */
int fold_trace(struct trace_file *file, struct writer *out, const atomic_bool *cancelled);

#endif
