#include "analyzer/query/replayable.h"

#include "common/base/error.h"
#include "common/system/proc.h"

static const char *obstacle(const json_t *subject)
{
    if (field_is(subject, "coverage", "sampled"))
        return "only a sample of its blocks was recorded, and a replay needs every call; record it "
               "without --sample";
    if (field_is(subject, "coverage", "attached"))
        return "tracing began while it was running, so the calls that shaped its heap are missing; "
               "record it from its start";
    if (field_known(subject, "window_start_ns"))
        return "its window has dropped the calls that shaped its heap; record it without --window";
    if (field_int(subject, "inspected"))
        return "it was inspected and not traced, so it has no allocations; record it with "
               "'fragtrace record'";
    if (!field_int(subject, "blocks_visible"))
        return "its allocator is linked into the executable, so its blocks were not seen; record a "
               "build that uses a shared allocator";
    if (!field_is(subject, "coverage", "full"))
        return "its calls were not all recorded; record it from its start with 'fragtrace record'";
    if (field_int(subject, "objects_among_blocks"))
        return "it is of format 2, which does not tell pymalloc's objects from malloc's blocks; "
               "record it again";
    if (field_int(subject, "pointer_bytes") == 4)
        return "it is a 32-bit program, and 64-bit allocators lay blocks out differently; record a "
               "64-bit build";
    if ((uint64_t)field_int(subject, "page_bytes") != page_bytes())
        return "it ran with pages of another size than this machine's, so its blocks would share "
               "pages differently here; replay it on a machine like its own";
    if (!field_known(subject, "other_resident_bytes"))
        return "its memory map could not be read at that moment; choose another with --at";
    return NULL;
}

json_t *replay_subject(sqlite3 *db, int64_t snapshot_id, GError **error)
{
    g_autoptr(json_t) subject =
        query_row(db, SQL("whatif/subject"), BIND(bind_int(":snapshot", snapshot_id)), error);
    if (subject == NULL)
        return NULL;
    const char *reason = obstacle(subject);
    if (reason == NULL)
        return g_steal_pointer(&subject);
    fail(error, "cannot replay pid %d: %s", (int)field_int(subject, "pid"), reason);
    return NULL;
}
