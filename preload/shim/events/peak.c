/* ru_maxrss shows cheaply whether the process has grown. But it survives exec, so a child of a
 * large parent starts with a high that it never had; until it passes that, page faults must do. */
#include "preload/shim/events/peak.h"

#include <sys/resource.h>

#include "preload/shim/events/emit.h"
#include "preload/wire/sys.h"

static long inherited_kib;
static _Atomic long next_kib, seen_faults;

static struct rusage own_usage(void)
{
    struct rusage usage = {0};
    SYS(getrusage, RUSAGE_SELF, &usage);
    return usage;
}

void peak_prepare(void)
{
    inherited_kib = own_usage().ru_maxrss;
    next_kib = seen_faults = 0;
}

void peak_before_release(void)
{
    /* It would wait for the whole mark, which stands in for it. A thread's first block does this,
     * as glibc trims the mapping of a new arena. */
    if (atomic_load(&process.marking) > 0)
        return;
    struct rusage usage = own_usage();
    long faults = usage.ru_minflt + usage.ru_majflt;
    if (usage.ru_maxrss <= inherited_kib ? faults == seen_faults : usage.ru_maxrss < next_kib)
        return;
    seen_faults = faults;
    next_kib = usage.ru_maxrss + usage.ru_maxrss / 100 + PEAK_RELEASE_BYTES / 1024;
    emit_request(RING_MAY_BE_PEAK, NULL, 0);
}
