#include "analyzer/gate/measure.h"

#include <string.h>

/* glibc keeps this many finished threads' tables at most, with the stacks that it caches. */
enum { MAX_CACHED_THREADS = 64 };

/* Each gives stack_id, bytes, count, and whether the row is incidental or leaked. */
enum column { STACK_ID, BYTES, COUNT, INCIDENTAL, LEAKED };
static const char *const queries[SITE_KINDS] = {
    [SITE_LEAK] = "SELECT stack_id, bytes, blocks, 0, 0 FROM leaks WHERE " IS_JUDGED,
    [SITE_MAPPING] = "SELECT stack_id, sum(mapped_bytes), count(*), 0, 0 FROM segments"
                     " WHERE origin = 'program' AND NOT inherited AND mapped_bytes > 0"
                     " AND stack_id IS NOT NULL AND " IS_JUDGED " GROUP BY stack_id",
    [SITE_GROWTH] =
        "SELECT stack_id, max(1, max(bytes_per_mark)), 1, max(label) IS NULL,"
        " (SELECT bytes FROM leaks l WHERE l.process_id = g.process_id"
        "  AND l.stack_id = g.stack_id) * 2 >= max(last_bytes)"
        " FROM growth g WHERE verdict = 'growing' AND " IS_JUDGED " GROUP BY process_id, stack_id",
};

static bool is_inside(const struct stack *stack, const char *system_function)
{
    for (size_t i = 0; i < stack->count && stack->frames[i].in_system; i++) {
        if (g_str_has_suffix(stack->frames[i].function, system_function))
            return true;
    }
    return false;
}

/* A stream's buffer is 1 KiB on a terminal and 4 KiB on a pipe, and belongs to whoever prints
 * first. How many finished threads libc caches depends on their timing. */
static bool is_incidental_leak(const struct stack *stack, int64_t blocks)
{
    return (blocks == 1 && is_inside(stack, "file_doallocate")) ||
           (blocks <= MAX_CACHED_THREADS && is_inside(stack, "_dl_allocate_tls"));
}

/* libc keeps locales and threads' stacks mapped, and the program has no way to release them. */
static bool is_mapped_by_system(const struct stack *stack)
{
    size_t caller = 0;
    while (caller < stack->count && stack->frames[caller].in_system &&
           g_str_has_suffix(stack->frames[caller].function, "sbrk"))
        caller++;
    return caller < stack->count && stack->frames[caller].in_system;
}

static void add_row(struct site *site, sqlite3_stmt *row, bool incidental)
{
    int64_t bytes = sqlite3_column_int64(row, BYTES);
    if (incidental) {
        site->incidental_bytes += bytes;
    } else {
        site->bytes += bytes;
        site->count += sqlite3_column_int64(row, COUNT);
    }
    site->leaked |= sqlite3_column_int(row, LEAKED) != 0;
    /* An incidental stack stands for its site only where there is no other. */
    int64_t weight = incidental ? 0 : bytes;
    if (site->stack_id == 0 || weight > site->stack_bytes) {
        site->stack_id = sqlite3_column_int64(row, STACK_ID);
        site->stack_bytes = weight;
    }
}

static void measure_sites(struct profile *profile, enum site_kind kind, sqlite3 *db,
                          struct suppressions *suppressions, GError **error)
{
    g_autoptr(StackReader) reader = stack_reader_new(db, error);
    g_autoptr(sqlite3_stmt) row = statement_prepare(db, queries[kind], NULL, error);
    while (statement_step(row, error)) {
        struct stack stack = stack_reader_read(reader, sqlite3_column_int64(row, STACK_ID), error);
        if (kind == SITE_MAPPING && is_mapped_by_system(&stack))
            continue;
        int64_t bytes = kind == SITE_GROWTH ? 0 : sqlite3_column_int64(row, BYTES);
        if (suppressions_apply(suppressions, &stack, bytes))
            continue;
        bool incidental = kind == SITE_LEAK
                              ? is_incidental_leak(&stack, sqlite3_column_int64(row, COUNT))
                              : sqlite3_column_int(row, INCIDENTAL) != 0;
        add_row(profile_site(profile, kind, identity_of_stack(&stack)), row, incidental);
    }
}

struct profile *measure_run(sqlite3 *db, struct suppressions *suppressions, GError **error)
{
    g_autoptr(Profile) profile = profile_new();
    for (int kind = 0; kind < SITE_KINDS; kind++)
        measure_sites(profile, kind, db, suppressions, error);
    profile->peak_live_bytes =
        statement_int(db, "SELECT max(peak_live_bytes) FROM " JUDGED_PROCESSES, NULL, error);
    profile->failed_allocations =
        statement_int(db, "SELECT sum(count) FROM failures WHERE " IS_JUDGED, NULL, error);
    profile->debug_info =
        !statement_int(db, "SELECT EXISTS (" EXECUTABLES_WITHOUT_DEBUG_INFO ")", NULL, error);
    return *error == NULL ? g_steal_pointer(&profile) : NULL;
}
