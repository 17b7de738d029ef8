#include "preload/shim/unwind/tame.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "preload/shim/events/state.h"
#include "preload/shim/hooks/patch.h"
#include "preload/wire/sys.h"

/* libunwind takes a few pools of 16 pages and reuses them. */
static alignas(CPU_PAGE_BYTES) char arena[512 << 10];
static size_t arena_used;
static _Thread_local bool inside __attribute__((tls_model("initial-exec")));

static void *take(size_t size)
{
    size = page_ceiling(size);
    if (size > sizeof arena - arena_used)
        return NULL;
    arena_used += size;
    return arena + arena_used - size;
}

static void *tame_malloc(size_t size)
{
    return inside ? take(size) : malloc(size);
}

static void *tame_calloc(size_t count, size_t size)
{
    return inside ? take(count * size) : calloc(count, size);
}

static void *tame_mmap(void *address, size_t size, int prot, int flags, int fd, off_t offset)
{
    if (!inside)
        return mmap(address, size, prot, flags, fd, offset);
    void *memory = take(size);
    return memory != NULL ? memory : MAP_FAILED;
}

static int tame_pipe2(int fds[2], int flags)
{
    return inside ? -1 : pipe2(fds, flags);
}

static int tame_lock(pthread_mutex_t *mutex)
{
    return inside ? 0 : pthread_mutex_lock(mutex);
}

static int tame_unlock(pthread_mutex_t *mutex)
{
    return inside ? 0 : pthread_mutex_unlock(mutex);
}

static int tame_sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    return inside ? 0 : sigprocmask(how, set, old);
}

void tame_libunwind(void *function)
{
    const struct binding stand_ins[] = {
        {"malloc", (void *)tame_malloc, NULL},
        {"calloc", (void *)tame_calloc, NULL},
        {"mmap", (void *)tame_mmap, NULL},
        {"pipe2", (void *)tame_pipe2, NULL},
        {"pthread_mutex_lock", (void *)tame_lock, NULL},
        {"pthread_mutex_unlock", (void *)tame_unlock, NULL},
        {"sigprocmask", (void *)tame_sigprocmask, NULL},
    };
    struct dl_find_object library;
    if (_dl_find_object(function, &library) == 0)
        patch_imports(library.dlfo_link_map, stand_ins, sizeof stand_ins / sizeof *stand_ins);
}

void tame_run(void (*function)(void *), void *argument, void *stack_top)
{
    int saved_errno = errno;
    inside = true;
    cpu_call_on_stack(function, argument, stack_top);
    inside = false;
    errno = saved_errno;
}
