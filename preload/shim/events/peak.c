/* ru_maxrss shows cheaply whether the process has grown. But it survives exec, so a child of a
 * large parent starts with a high that it never had; until it passes that, page faults must do. */
#include "preload/shim/events/peak.h"

#include <sys/resource.h>

#include "preload/shim/events/emit.h"
#include "preload/wire/sys.h"

static long inherited_kib;
static _Atomic long asked_kib, seen_faults, askers;

static struct rusage own_usage(void)
{
    struct rusage usage = {0};
    SYS(getrusage, RUSAGE_SELF, &usage);
    return usage;
}

void peak_prepare(void)
{
    inherited_kib = own_usage().ru_maxrss;
    asked_kib = seen_faults = askers = 0;
}

void peak_before_release(void)
{
    /* It would wait for the whole mark, which stands in for it. A thread's first block does this,
     * as glibc trims the mapping of a new arena. */
    if (atomic_load(&process.marking) > 0)
        return;
    struct rusage usage = own_usage();
    long faults = usage.ru_minflt + usage.ru_majflt;
    long next_kib = asked_kib + asked_kib / 100 + PEAK_RELEASE_BYTES / 1024;
    if (usage.ru_maxrss <= inherited_kib ? faults == seen_faults : usage.ru_maxrss < next_kib)
        return;
    /* A thread that waits keeps what it was about to release, so the next would find a new high and
     * wait too, without end. Only growth that the waiting cannot explain is worth another wait. */
    if (askers++ == 0 || usage.ru_maxrss > asked_kib + asked_kib / 2) {
        seen_faults = faults;
        asked_kib = usage.ru_maxrss;
        emit_request(RING_MAY_BE_PEAK, NULL, 0);
    }
    askers--;
}
