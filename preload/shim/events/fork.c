#include "preload/shim/events/fork.h"

#include <limits.h>

#include "preload/shim/events/emit.h"
#include "preload/wire/sys.h"

enum { PATIENCE_MS = 250 };

static _Atomic uint64_t last_serial;
static _Atomic uint64_t overtaken_serial; /* forks up to this one are no longer waited for */
static _Atomic uint64_t ended_serial;     /* forks up to this one are over */
static _Atomic uint32_t forks_ended;      /* futex */
static THREAD_LOCAL uint64_t own_serial;  /* of the fork that this thread is making */

void fork_begin(void)
{
    if (session_image() == NULL)
        return;
    process_lock();
    atomic_fetch_add(&process.detours, DETOUR_FORK);
    own_serial = atomic_fetch_add(&last_serial, 1) + 1;
    emit_record(NULL, RING_FORK, &own_serial, sizeof own_serial);
    process_unlock();
}

void fork_end_in_parent(void)
{
    if (own_serial == 0)
        return;
    uint64_t serial = last_serial;
    if (atomic_fetch_sub(&process.detours, DETOUR_FORK) < 2 * DETOUR_FORK)
        ended_serial = serial;
    atomic_fetch_add(&forks_ended, 1);
    sys_futex_wake(&forks_ended, INT_MAX);
    own_serial = 0;
}

struct fork_point fork_end_in_child(void)
{
    struct fork_point point = {own_serial, own_serial > overtaken_serial};
    own_serial = 0;
    return point;
}

void fork_wait(void)
{
    if (process.detours < DETOUR_FORK || own_serial != 0 || self.lock_depth > 0)
        return;
    uint64_t serial = last_serial;
    int64_t deadline_ms = sys_monotonic_ms() + PATIENCE_MS;
    for (;;) {
        /* Forks begun since then have this event before their record, and need no wait. */
        uint32_t ended = forks_ended;
        if (process.detours < DETOUR_FORK || overtaken_serial >= serial || ended_serial >= serial)
            return;
        int64_t left_ms = deadline_ms - sys_monotonic_ms();
        if (left_ms <= 0) {
            overtaken_serial = serial;
            return;
        }
        sys_futex_wait(&forks_ended, ended, (long)left_ms);
    }
}
