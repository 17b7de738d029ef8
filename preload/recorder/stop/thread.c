#include "preload/recorder/stop/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

bool thread_registers_get(pid_t id, cpu_registers *registers)
{
    struct iovec set = {registers, sizeof *registers};
    return ptrace(PTRACE_GETREGSET, id, (long)NT_PRSTATUS, &set) == 0 &&
           set.iov_len == sizeof *registers;
}

bool thread_registers_set(pid_t id, const cpu_registers *registers)
{
    struct iovec set = {(void *)registers, sizeof *registers};
    return ptrace(PTRACE_SETREGSET, id, (long)NT_PRSTATUS, &set) == 0;
}

bool thread_is_waiting(const cpu_registers *registers)
{
    uint64_t error = -CPU_SYSTEM_RESULT(registers);
    return (int64_t)CPU_SYSTEM_CALL(registers) >= 0 &&
           (error == RESTART || error == RESTART_UNLESS_HANDLED || error == RESTART_WITH_BLOCK);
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
