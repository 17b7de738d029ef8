/* Who locks memory, and who is refused. libc's stubs are replaced, so that every way to them is
 * seen. */
#include "preload/shim/elf/patch.h"
#include "preload/shim/events/emit.h"
#include "preload/shim/hooks/hooks.h"
#include "preload/shim/hooks/lock_all.h"
#include "preload/wire/sys.h"

/* Libraries lock each key or password on its own. */
enum { SMALLEST_LOCK_BYTES = 64 << 10 };

/* EPERM is a limit of 0. ENOMEM is also given for a range that is not mapped. */
static int finish(struct caller caller, enum ring_resource_kind kind, long result,
                  uintptr_t address, size_t size)
{
    if (result == 0 && (kind == RING_RESOURCE_LOCK_ALL || size >= SMALLEST_LOCK_BYTES))
        emit_record(&caller, RING_RESOURCE, &(struct ring_resource){kind, address, size},
                    sizeof(struct ring_resource));
    uintptr_t start = page_floor(address);
    if (result == -EPERM || result == -EAGAIN ||
        (result == -ENOMEM && SYS(msync, start, address - start + size, MS_ASYNC) == 0))
        emit_failure(&caller, TRACE_FAILED_MLOCK, size, (int)-result, 0, 0);
    return (int)sys_to_libc(result);
}

static int stub_mlock(uintptr_t address, size_t size)
{
    return finish(CALLER, RING_RESOURCE_LOCK, SYS(mlock, address, size), address, size);
}

static int stub_mlock2(uintptr_t address, size_t size, unsigned flags)
{
    long result = flags != 0 ? SYS(mlock2, address, size, flags) : SYS(mlock, address, size);
    return finish(CALLER, RING_RESOURCE_LOCK, result, address, size);
}

static int stub_mlockall(int flags)
{
    return finish(CALLER, RING_RESOURCE_LOCK_ALL, lock_all(flags), 0, 0);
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
