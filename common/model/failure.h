/* Why allocations failed, by call stack.
 *
 * A failure is judged at once, from events. If a snapshot of it follows, it is judged again from
 * the kernel's own map, and only then counted.
 */
#ifndef COMMON_MODEL_FAILURE_H
#define COMMON_MODEL_FAILURE_H

#include "common/model/layout.h"

enum failure_cause {
    CAUSE_FRAGMENTATION,
    CAUSE_ADDRESS_SPACE,
    CAUSE_RLIMIT,
    CAUSE_MAP_COUNT,
    CAUSE_COMMIT,
    CAUSE_INVALID,
};

/* What the kernel weighs when it is asked for memory. Sizes include the tracer's. */
struct headroom {
    uint64_t virtual_bytes, private_bytes, free_bytes, largest_free_bytes, mappings;
    struct trace_limits limits;
    const struct trace_process *image;
};

struct failure {
    struct trace_failure call;
    uint64_t time_ns, count;
    uint32_t snapshot; /* or 0 */
    enum failure_cause cause;
    const char *limit_name; /* or NULL */
    uint64_t limit_bytes;   /* or UNKNOWN */
    uint64_t free_bytes, largest_free_bytes;
};

struct failure_log {
    GPtrArray *failures; /* the first of each stack and cause, in order */
    GHashTable *known;   /* a set of the same */
    GHashTable *pending; /* each thread's latest, until it is counted */
};

void failure_log_init(struct failure_log *log);
void failure_log_clear(struct failure_log *log);
void failure_log_add(struct failure_log *log, const struct trace_record *record,
                     const struct headroom *headroom);
/* `record` is a TRACE_SNAPSHOT_FAILURE. */
void failure_log_snapshot(struct failure_log *log, const struct trace_record *record,
                          const struct headroom *headroom);
/* Counts those that are pending. */
void failure_log_finish(struct failure_log *log);

#endif
