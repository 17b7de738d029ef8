/* The registers of a stopped thread of a 64-bit process, and making it call a function.
 *
 * The function returns to a stub that calls rt_sigreturn, on a frame like a signal's that holds the
 * thread's own state. A tracer takes over there; without one, the thread restores itself.
 */
#ifndef PRELOAD_WIRE_ARCH_REMOTE_CALL_H
#define PRELOAD_WIRE_ARCH_REMOTE_CALL_H

#include <elf.h>
#include <linux/audit.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>

#include "preload/wire/arch/cpu.h"

enum { CPU_CALL_ARGUMENTS = 5, CPU_VECTOR_BYTES = 16 << 10, CPU_FRAME_BYTES = 20 << 10 };

/* The kernel's results, negated, for a call that is to start again. */
enum { RESTART = 512, RESTART_UNLESS_HANDLED = 514, RESTART_WITH_BLOCK = 516 };

#if defined __x86_64__
#include "preload/wire/arch/remote_call_x86.h"
#elif defined __aarch64__
#include "preload/wire/arch/remote_call_aarch64.h"
#endif

/* Waits for the next stop of a thread that has been resumed with this request. */
typedef bool cpu_awaiter(pid_t id, int request);

/* On every CPU, a thread that was stopped in a system call is shown just after the instruction,
 * with the call's number and arguments, and its result or one of those above. Setting the registers
 * may take the thread through further stops, in which it runs none of its own code. */
bool cpu_registers_get(pid_t id, cpu_registers *registers);
bool cpu_registers_set(pid_t id, const cpu_registers *registers, cpu_awaiter *await);

/* For a thread that waits, before it is sent elsewhere: adds to `registers` whatever only the
 * kernel knows of how its call goes on. */
bool cpu_learn_restart(pid_t id, cpu_registers *registers, cpu_awaiter *await);

/* Whether the call that `registers` show is surely the one that the thread has just made. */
bool cpu_call_is_certain(pid_t id, const cpu_registers *registers);

/* Whether it is in a mode in which ordinary functions cannot run. */
bool cpu_is_in_special_mode(pid_t id);

struct cpu_vectors {
    long set; /* for PTRACE_SETREGSET */
    size_t size;
    _Alignas(16) uint8_t bytes[CPU_VECTOR_BYTES];
};

bool cpu_vectors_get(pid_t id, struct cpu_vectors *vectors);

struct cpu_frame {
    uint64_t address;
    size_t size;
    _Alignas(16) uint8_t bytes[CPU_FRAME_BYTES];
};

/* Makes a frame that ends at or below `top`, and suits a function's entry. rt_sigreturn restarts no
 * system call, so a thread that waits goes back to just before its own. */
void cpu_make_frame(struct cpu_frame *frame, uint64_t top, const cpu_registers *registers,
                    const struct cpu_vectors *vectors, uint64_t blocked, uint64_t stub);

static inline bool cpu_is_waiting(const cpu_registers *registers)
{
    uint64_t error = -CPU_SYSTEM_RESULT(registers);
    return (int64_t)CPU_SYSTEM_CALL(registers) >= 0 &&
           (error == RESTART || error == RESTART_UNLESS_HANDLED || error == RESTART_WITH_BLOCK);
}

static inline bool cpu_set_get(pid_t id, long set, void *bytes, size_t *size)
{
    struct iovec place = {bytes, *size};
    bool got = ptrace(PTRACE_GETREGSET, id, set, &place) == 0;
    *size = place.iov_len;
    return got;
}

static inline bool cpu_set_put(pid_t id, long set, const void *bytes, size_t size)
{
    return ptrace(PTRACE_SETREGSET, id, set, &(struct iovec){(void *)bytes, size}) == 0;
}

#endif
