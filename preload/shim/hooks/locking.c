/* Refusals to lock memory. libc's stubs are replaced, so that every way to them is seen. */
#include "preload/shim/elf/patch.h"
#include "preload/shim/events/emit.h"
#include "preload/shim/hooks/hooks.h"
#include "preload/wire/sys.h"

/* EPERM is a limit of 0. ENOMEM is also given for a range that is not mapped. */
static int finish(struct caller caller, long result, uintptr_t address, size_t size)
{
    uintptr_t start = page_floor(address);
    if (result == -EPERM || result == -EAGAIN ||
        (result == -ENOMEM && SYS(msync, start, address - start + size, MS_ASYNC) == 0))
        emit_failure(&caller, TRACE_FAILED_MLOCK, size, (int)-result, 0, 0);
    return (int)sys_to_libc(result);
}

static int stub_mlock(uintptr_t address, size_t size)
{
    return finish(CALLER, SYS(mlock, address, size), address, size);
}

static int stub_mlock2(uintptr_t address, size_t size, unsigned flags)
{
    long result = flags != 0 ? SYS(mlock2, address, size, flags) : SYS(mlock, address, size);
    return finish(CALLER, result, address, size);
}

static int stub_mlockall(int flags)
{
    return finish(CALLER, SYS(mlockall, flags), 0, 0);
}

bool locking_redirect(void)
{
    static const struct binding stubs[] = {
        {"mlock", (void *)stub_mlock, NULL},
        {"mlock2", (void *)stub_mlock2, NULL},
        {"mlockall", (void *)stub_mlockall, NULL},
    };
    return patch_libc_code(stubs, COUNT_OF(stubs));
}
