#include "preload/recorder/stop/thread.h"

#include <errno.h>
#include <fcntl.h>

#include "preload/recorder/stop/stop.h"

enum { STEP_PATIENCE_US = 2000000 };

static bool await_step(pid_t id, int request)
{
    return stop_await(id, request, g_get_monotonic_time() + STEP_PATIENCE_US);
}

bool thread_registers_set(pid_t id, const cpu_registers *registers)
{
    return cpu_registers_set(id, registers, await_step);
}

bool thread_learn_restart(pid_t id, cpu_registers *registers)
{
    return cpu_learn_restart(id, registers, await_step);
}

bool thread_read(pid_t id, uint64_t address, void *out, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(long)) {
        errno = 0;
        long word = ptrace(PTRACE_PEEKDATA, id, address + at, 0L);
        if (errno != 0)
            return false;
        memcpy((char *)out + at, &word, MIN(sizeof word, size - at));
    }
    return true;
}

bool thread_write(pid_t id, uint64_t address, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(long)) {
        long word;
        memcpy(&word, (const char *)bytes + at, sizeof word);
        if (ptrace(PTRACE_POKEDATA, id, address + at, word) != 0)
            return false;
    }
    return true;
}

GString *thread_file(pid_t id, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/%s", id, id, name);
    return read_file_at(AT_FDCWD, path);
}
