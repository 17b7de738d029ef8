#include "preload/shim/events/state.h"

#include <signal.h>

#include "preload/wire/sys.h"
#include "schema/invariant.h"

enum { UNLOCKED, LOCKED, CONTENDED };

struct process_state process;
THREAD_LOCAL struct thread_local_state self;

void process_lock(void)
{
    static const uint64_t every_signal = UINT64_MAX;
    if (self.lock_depth > 0) {
        self.lock_depth++;
        return;
    }
    SYS(rt_sigprocmask, SIG_SETMASK, &every_signal, &self.saved_signals, sizeof every_signal);
    self.lock_depth = 1;
    uint32_t expected = UNLOCKED;
    if (atomic_compare_exchange_strong(&process.lock, &expected, LOCKED))
        return;
    while (atomic_exchange(&process.lock, CONTENDED) != UNLOCKED)
        SYS(futex, &process.lock, FUTEX_WAIT_PRIVATE, CONTENDED, NULL);
}

void process_unlock(void)
{
    INVARIANT(self.lock_depth > 0);
    if (--self.lock_depth > 0)
        return;
    if (atomic_exchange(&process.lock, UNLOCKED) == CONTENDED)
        SYS(futex, &process.lock, FUTEX_WAKE_PRIVATE, 1);
    SYS(rt_sigprocmask, SIG_SETMASK, &self.saved_signals, NULL, sizeof self.saved_signals);
}

void mapping_begin(struct image_page *image)
{
    process_lock();
    if (image != NULL)
        atomic_fetch_add(&image->mapping_calls, 1);
}

void mapping_end(struct image_page *image)
{
    if (image != NULL)
        atomic_fetch_add(&image->mapping_calls, 1);
    process_unlock();
}
