/* What a TRACE_PROCESS record says about a program. Forked children share their parent's. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_DESCRIPTION_H
#define PRELOAD_RECORDER_SNAPSHOT_DESCRIPTION_H

#include "common/system/proc.h"
#include "common/system/regions.h"
#include "common/trace/records.h"
#include "preload/wire/join.h"

/* Has no pid, parent or fork. It owns its texts, and is shared with g_rc_box_acquire. */
struct trace_process *description_new(const struct proc *proc, const struct join_request *request);
void description_release(struct trace_process *description);

/* What a shim would say of a process that has none, going by the libraries in its map. */
struct join_request description_guess(const struct map *map);

#endif
