#include "preload/shim/events/state.h"

#include <signal.h>

#include "preload/wire/sys.h"

enum { UNLOCKED, LOCKED, CONTENDED };

struct gate gate;
_Thread_local struct thread_local_state self __attribute__((tls_model("initial-exec")));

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
    if (atomic_compare_exchange_strong(&gate.lock, &expected, LOCKED))
        return;
    while (atomic_exchange(&gate.lock, CONTENDED) != UNLOCKED)
        SYS(futex, &gate.lock, FUTEX_WAIT_PRIVATE, CONTENDED, NULL);
}

void process_unlock(void)
{
    if (--self.lock_depth > 0)
        return;
    if (atomic_exchange(&gate.lock, UNLOCKED) == CONTENDED)
        SYS(futex, &gate.lock, FUTEX_WAKE_PRIVATE, 1);
    SYS(rt_sigprocmask, SIG_SETMASK, &self.saved_signals, NULL, sizeof self.saved_signals);
}
