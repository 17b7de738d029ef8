#include "preload/shim/unwind/sandbox.h"

#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdlib.h>
#include <unistd.h>

#include "preload/shim/elf/loaded.h"
#include "preload/shim/elf/patch.h"
#include "preload/wire/sys.h"

/* libunwind takes a few pools of 16 pages and reuses them. */
static alignas(CPU_MAX_PAGE_BYTES) char arena[256 << 10];
static size_t arena_used;
static THREAD_LOCAL bool inside;

static void *take(size_t size)
{
    size = page_ceiling(size);
    if (size > sizeof arena - arena_used)
        return NULL;
    arena_used += size;
    return arena + arena_used - size;
}

static void *sandbox_malloc(size_t size)
{
    return inside ? take(size) : malloc(size);
}

static void *sandbox_calloc(size_t count, size_t size)
{
    return inside ? take(count * size) : calloc(count, size);
}

static void *sandbox_mmap(void *address, size_t size, int prot, int flags, int fd, off_t offset)
{
    if (!inside)
        return mmap(address, size, prot, flags, fd, offset);
    void *memory = take(size);
    return memory != NULL ? memory : MAP_FAILED;
}

static int sandbox_pipe2(int fds[2], int flags)
{
    return inside ? -1 : pipe2(fds, flags);
}

static int sandbox_lock(pthread_mutex_t *mutex)
{
    return inside ? 0 : pthread_mutex_lock(mutex);
}

static int sandbox_unlock(pthread_mutex_t *mutex)
{
    return inside ? 0 : pthread_mutex_unlock(mutex);
}

static int sandbox_sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    return inside ? 0 : sigprocmask(how, set, old);
}

void sandbox_libunwind(void *function)
{
    const struct binding stand_ins[] = {
        {"malloc", (void *)sandbox_malloc, NULL},
        {"calloc", (void *)sandbox_calloc, NULL},
        {"mmap", (void *)sandbox_mmap, NULL},
        {"pipe2", (void *)sandbox_pipe2, NULL},
        {"pthread_mutex_lock", (void *)sandbox_lock, NULL},
        {"pthread_mutex_unlock", (void *)sandbox_unlock, NULL},
        {"sigprocmask", (void *)sandbox_sigprocmask, NULL},
    };
    const struct link_map *library = loaded_module_at((uintptr_t)function).map;
    if (library == NULL)
        return;
    patch_imports_to_libc(library);
    patch_imports(library, stand_ins, COUNT_OF(stand_ins));
}

void sandbox_run(void (*function)(void *), void *argument)
{
    static alignas(16) char stack[64 << 10];
    int saved_errno = errno;
    inside = true;
    cpu_call_on_stack(function, argument, stack + sizeof stack);
    inside = false;
    errno = saved_errno;
}
