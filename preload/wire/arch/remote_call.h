/* Making a stopped thread of a 64-bit process call a function.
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
#include <sys/user.h>
#include <ucontext.h>

#ifdef __x86_64__
#include <cpuid.h>

typedef struct user_regs_struct cpu_registers;

enum {
    CPU_VECTOR_SET = NT_X86_XSTATE,
    CPU_VECTOR_BYTES = 16 << 10, /* the most */
    CPU_VECTOR_ALIGNMENT = 64,
    CPU_CALL_ARGUMENTS = 5,
    CPU_SYSTEM_CALL_BYTES = 2,
};

#define CPU_AUDIT_ARCH AUDIT_ARCH_X86_64 /* as seccomp names it */

#define CPU_IP(registers) ((registers)->rip)
#define CPU_SP(registers) ((registers)->rsp)
#define CPU_THREAD_POINTER(registers) ((registers)->fs_base)
#define CPU_SYSTEM_CALL(registers) ((registers)->orig_rax) /* -1 outside one */
#define CPU_SYSTEM_RESULT(registers) ((registers)->rax)
#define CPU_SYSTEM_ARGUMENTS(registers) \
    { \
        (registers)->rdi, (registers)->rsi, (registers)->rdx \
    }
#define CPU_DWARF_REGISTERS(r) \
    { \
        (r)->rax, (r)->rdx, (r)->rcx, (r)->rbx, (r)->rsi, (r)->rdi, (r)->rbp, (r)->rsp, (r)->r8, \
            (r)->r9, (r)->r10, (r)->r11, (r)->r12, (r)->r13, (r)->r14, (r)->r15, (r)->rip \
    }
#define CPU_STUB_RESULT(registers) ((registers)->rdi) /* what the function returned */

/* mov %rax, %rdi; then, as in libc's own return from a signal: mov $15, %rax; syscall */
static const uint8_t cpu_return_stub[] = {0x48, 0x89, 0xc7, 0x48, 0xc7, 0xc0,
                                          0x0f, 0,    0,    0,    0x0f, 0x05};
enum { CPU_STUB_SIGRETURN = 3 }; /* where the second part starts */

#define CPU_FRAME_IP(frame) ((uint64_t)(frame)->machine.gregs[REG_RIP])
#define CPU_FRAME_THIRD_ARGUMENT(frame) ((frame)->machine.gregs[REG_RDX])
#define CPU_FRAME_RESULT(frame) ((frame)->machine.gregs[REG_RAX])

struct cpu_signal_frame {
    uint64_t return_address, flags, link;
    stack_t alternate_stack;
    mcontext_t machine;
    uint64_t blocked;
    siginfo_t info;
};

/* Whether the bytes at `address` look like a frame of the kernel's, which points just past itself.
 */
static inline bool cpu_is_signal_frame(const struct cpu_signal_frame *frame, uint64_t address)
{
    uint64_t gap = (uintptr_t)frame->machine.fpregs - (address + sizeof *frame);
    return gap < CPU_VECTOR_ALIGNMENT && frame->link == 0 && frame->flags <= UINT8_MAX;
}

/* Turns what ptrace gives for CPU_VECTOR_SET into what a signal's frame holds, and returns the size
 * of that. The kernel refuses room for parts that the thread has not asked to use. */
static inline size_t cpu_vectors_for_frame(uint8_t *vectors)
{
    enum { DESCRIPTION = 464, HEADER = 512, FIRST_EXTRA = 576, LEAF = 13 };
    struct _fpx_sw_bytes description = {.magic1 = FP_XSTATE_MAGIC1, .xstate_size = FIRST_EXTRA};
    uint64_t used;
    memcpy(&used, vectors + HEADER, sizeof used);
    for (unsigned part = 2, size, offset, unused; part < 64; part++)
        if ((used >> part & 1) && __get_cpuid_count(LEAF, part, &size, &offset, &unused, &unused) &&
            offset + size > description.xstate_size && offset + size < CPU_VECTOR_BYTES)
            description.xstate_size = offset + size;
    description.xstate_bv = used | 3;
    description.extended_size = description.xstate_size + FP_XSTATE_MAGIC2_SIZE;
    memcpy(vectors + DESCRIPTION, &description, sizeof description);
    memcpy(vectors + description.xstate_size, &(uint32_t){FP_XSTATE_MAGIC2}, FP_XSTATE_MAGIC2_SIZE);
    return description.extended_size;
}

/* Invalid flags for the alternate stack make the kernel leave that as it is. */
static inline struct cpu_signal_frame cpu_signal_frame_of(const cpu_registers *r, uint64_t vectors,
                                                          uint64_t blocked, uint64_t stub)
{
    enum { HAS_XSTATE_AND_STACK_SEGMENT = 7, INVALID = 0x100 };
    const unsigned long long general[NGREG] = {r->r8,
                                               r->r9,
                                               r->r10,
                                               r->r11,
                                               r->r12,
                                               r->r13,
                                               r->r14,
                                               r->r15,
                                               r->rdi,
                                               r->rsi,
                                               r->rbp,
                                               r->rbx,
                                               r->rdx,
                                               r->rax,
                                               r->rcx,
                                               r->rsp,
                                               r->rip,
                                               r->eflags,
                                               r->cs | r->ss << 48};
    struct cpu_signal_frame frame = {.return_address = stub,
                                     .flags = HAS_XSTATE_AND_STACK_SEGMENT,
                                     .alternate_stack.ss_flags = INVALID,
                                     .machine.fpregs = (fpregset_t)vectors,
                                     .blocked = blocked};
    memcpy(frame.machine.gregs, general, sizeof general);
    return frame;
}

/* The highest place for a frame that ends at or below `top`, which suits a function's entry. */
static inline uint64_t cpu_frame_below(uint64_t top)
{
    return ((top - sizeof(struct cpu_signal_frame)) & ~UINT64_C(15)) - 8;
}

static inline void cpu_prepare_call(cpu_registers *r, uint64_t frame, uint64_t function,
                                    const uint64_t arguments[CPU_CALL_ARGUMENTS])
{
    enum { DIRECTION_FLAG = 1 << 10 };
    r->rsp = frame;
    r->rip = function;
    r->rdi = arguments[0];
    r->rsi = arguments[1];
    r->rdx = arguments[2];
    r->rcx = arguments[3];
    r->r8 = arguments[4];
    r->rax = 0;
    r->orig_rax = -1;
    r->eflags &= ~(uint64_t)DIRECTION_FLAG;
}
#endif

#endif
