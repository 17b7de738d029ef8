#include "common/model/failure.h"

#include <elf.h>
#include <errno.h>
#include <linux/mman.h>

#include "common/model/glibc.h"

enum {
    /* Splitting a mapping needs two more. */
    MAP_COUNT_MARGIN = 2,
    /* Between snapshots the count of mappings is an estimate, good to about this many. */
    MAP_COUNT_ERROR = 256,
    X86_MAP_32BIT = 0x40, /* the flag of a trace from x86-64, wherever it is read */
};

static bool blame(struct failure *failure, enum failure_cause cause, const char *limit_name,
                  uint64_t limit_bytes)
{
    failure->cause = cause;
    failure->limit_name = cause == CAUSE_MAP_COUNT ? "vm.max_map_count" : limit_name;
    failure->limit_bytes = limit_bytes;
    return true;
}

static bool passes(uint64_t used, uint64_t more, uint64_t limit)
{
    return limit != UNKNOWN && (used > limit || more > limit - used);
}

/* Blames the first obstacle to getting `size` bytes, if there is one. Limits come before
 * fragmentation, as a larger hole would not have helped. */
static bool find_obstacle(struct failure *failure, const struct headroom *headroom, uint64_t size)
{
    const struct trace_failure *call = &failure->call;
    const struct trace_limits *limits = &headroom->limits;
    bool is_mmap = call->call == TRACE_FAILED_MMAP;
    bool grows = call->call != TRACE_FAILED_MPROTECT;
    bool needs_hole = grows && !(is_mmap && (call->flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)));
    bool writable = (grows && !is_mmap) || (call->prot & PROT_WRITE);
    bool shared = is_mmap && (call->flags & MAP_SHARED);
    bool charged = shared ? call->flags & MAP_ANONYMOUS : writable;

    if (needs_hole && size > headroom->free_bytes)
        return blame(failure, CAUSE_ADDRESS_SPACE, NULL, UNKNOWN);
    if (grows && passes(headroom->virtual_bytes, size, call->address_limit))
        return blame(failure, CAUSE_RLIMIT, "RLIMIT_AS", call->address_limit);
    if (writable && !shared && passes(headroom->private_bytes, size, call->data_limit))
        return blame(failure, CAUSE_RLIMIT, "RLIMIT_DATA", call->data_limit);
    if (charged && limits->overcommit_mode == OVERCOMMIT_NEVER && limits->committed != UNKNOWN &&
        passes(limits->committed, size, limits->commit_limit))
        return blame(failure, CAUSE_COMMIT, "CommitLimit", limits->commit_limit);
    if (charged && limits->overcommit_mode == OVERCOMMIT_GUESS &&
        !(is_mmap && (call->flags & MAP_NORESERVE)) && passes(0, size, limits->ram_and_swap))
        return blame(failure, CAUSE_COMMIT, "RAM and swap", limits->ram_and_swap);
    if (needs_hole && size > headroom->largest_free_bytes)
        return blame(failure, CAUSE_FRAGMENTATION, NULL, UNKNOWN);
    return false;
}

/* For a refusal that no figure explains. */
static enum failure_cause likely_cause(const struct trace_failure *call,
                                       const struct headroom *headroom)
{
    bool strict = headroom->limits.overcommit_mode == OVERCOMMIT_NEVER;
    bool is_mmap = call->call == TRACE_FAILED_MMAP;
    if (passes(headroom->mappings, MAP_COUNT_ERROR, headroom->limits.max_map_count))
        return CAUSE_MAP_COUNT;
    if ((call->call == TRACE_FAILED_MREMAP && !(call->flags & MREMAP_MAYMOVE)) ||
        (call->call == TRACE_FAILED_BRK && !strict))
        return CAUSE_FRAGMENTATION; /* something lies just above */
    if (is_mmap && headroom->image->machine == EM_X86_64 && (call->flags & X86_MAP_32BIT))
        return CAUSE_ADDRESS_SPACE;
    if (strict || (is_mmap && (call->flags & MAP_HUGETLB)))
        return CAUSE_COMMIT;
    if (call->call == TRACE_FAILED_MPROTECT || (is_mmap && (call->flags & MAP_FIXED)))
        return CAUSE_INVALID; /* the range is not mapped, or cannot be */
    return CAUSE_COMMIT;
}

static void judge(struct failure *failure, const struct headroom *headroom)
{
    const struct trace_failure *call = &failure->call;
    bool is_block = call->call == TRACE_FAILED_BLOCK;
    failure->free_bytes = headroom->free_bytes;
    failure->largest_free_bytes = headroom->largest_free_bytes;
    if (call->call == TRACE_FAILED_MLOCK && call->size == 0)
        failure->call.size = headroom->virtual_bytes;
    if (call->call == TRACE_FAILED_THREAD)
        blame(failure, CAUSE_RLIMIT, "threads", UNKNOWN);
    else if (call->call == TRACE_FAILED_MLOCK || call->error == EAGAIN ||
             (call->error == EPERM && call->lock_limit == 0))
        blame(failure, CAUSE_RLIMIT, "RLIMIT_MEMLOCK", call->lock_limit);
    else if ((call->error != ENOMEM && call->error != 0) || call->size > INT64_MAX)
        blame(failure, CAUSE_INVALID, NULL, UNKNOWN);
    else if (passes(headroom->mappings, MAP_COUNT_MARGIN, headroom->limits.max_map_count))
        blame(failure, CAUSE_MAP_COUNT, NULL, UNKNOWN);
    else if (!find_obstacle(failure, headroom, call->size)) {
        /* The smallest margin that meets an obstacle names the nearest one. */
        uint64_t page_bytes = headroom->image->page_bytes;
        uint64_t most = is_block ? GLIBC_MAX_OVERHEAD_BYTES : page_bytes;
        for (uint64_t margin = page_bytes; margin <= most; margin *= 2) {
            if (find_obstacle(failure, headroom, call->size + margin))
                return;
        }
        blame(failure, likely_cause(call, headroom), NULL, UNKNOWN);
    }
}

static guint hash_failure(const void *failure)
{
    return ((const struct failure *)failure)->call.stack;
}

static gboolean same_failure(const void *left, const void *right)
{
    const struct failure *a = left, *b = right;
    return a->call.stack == b->call.stack && a->cause == b->cause;
}

void failure_log_init(struct failure_log *log)
{
    log->failures = g_ptr_array_new_with_free_func(g_free);
    log->known = g_hash_table_new(hash_failure, same_failure);
    log->pending = g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

void failure_log_clear(struct failure_log *log)
{
    g_hash_table_unref(log->pending);
    g_hash_table_unref(log->known);
    g_ptr_array_unref(log->failures);
}

static gboolean count_failure(void *thread G_GNUC_UNUSED, void *pending, void *data)
{
    struct failure_log *log = data;
    struct failure *failure = pending, *first = g_hash_table_lookup(log->known, failure);
    if (first == NULL) {
        first = g_memdup2(failure, sizeof *failure);
        g_ptr_array_add(log->failures, first);
        g_hash_table_add(log->known, first);
        return TRUE;
    }
    uint64_t count = first->count + 1;
    /* Threads are counted out of order. */
    if (first->snapshot == 0 && (failure->snapshot != 0 || failure->time_ns < first->time_ns))
        *first = *failure;
    first->count = count;
    return TRUE;
}

void failure_log_add(struct failure_log *log, const struct trace_record *record,
                     const struct headroom *headroom)
{
    void *thread = GUINT_TO_POINTER(record->thread);
    struct failure *earlier = g_hash_table_lookup(log->pending, thread);
    if (earlier != NULL)
        count_failure(thread, earlier, log);
    struct failure *failure = g_new(struct failure, 1);
    *failure = (struct failure){.call = record->failure, .time_ns = record->time_ns, .count = 1};
    judge(failure, headroom);
    g_hash_table_insert(log->pending, thread, failure);
}

void failure_log_snapshot(struct failure_log *log, const struct trace_record *record,
                          const struct headroom *headroom)
{
    struct failure *failure = g_hash_table_lookup(log->pending, GUINT_TO_POINTER(record->thread));
    if (failure == NULL || failure->snapshot != 0)
        return;
    failure->snapshot = record->id;
    judge(failure, headroom);
}

void failure_log_finish(struct failure_log *log)
{
    g_hash_table_foreach_remove(log->pending, count_failure, log);
}
