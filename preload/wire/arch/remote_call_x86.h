/* What remote_call.h asks for, on x86-64. */
#ifndef PRELOAD_WIRE_ARCH_REMOTE_CALL_X86_H
#define PRELOAD_WIRE_ARCH_REMOTE_CALL_X86_H

typedef struct user_regs_struct cpu_registers;

enum {
    CPU_VECTOR_ALIGNMENT = 64,
    CPU_STACK_ALIGNMENT = 8,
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
#define CPU_LINK(registers) 0
#define CPU_STUB_RESULT(registers) ((registers)->rdi) /* what the function returned */

/* mov %rax, %rdi; then, as in libc's own return from a signal: mov $15, %rax; syscall */
static const uint8_t cpu_return_stub[] = {0x48, 0x89, 0xc7, 0x48, 0xc7, 0xc0,
                                          0x0f, 0,    0,    0,    0x0f, 0x05};
enum { CPU_STUB_SIGRETURN = 3 }; /* where the second part starts */

#define CPU_FRAME_IP(frame) ((uint64_t)(frame)->machine.gregs[REG_RIP])
#define CPU_FRAME_THIRD_ARGUMENT(frame) ((frame)->machine.gregs[REG_RDX])
#define CPU_FRAME_RESULT(frame) ((frame)->machine.gregs[REG_RAX])
#define CPU_FRAME_RESTARTED_CALL CPU_FRAME_RESULT
#define CPU_FRAME_RETURN_ADDRESS(frame) ((frame)->return_address)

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

static inline void cpu_prepare_call(cpu_registers *r, uint64_t frame, uint64_t stub,
                                    uint64_t function, const uint64_t arguments[CPU_CALL_ARGUMENTS])
{
    enum { DIRECTION_FLAG = 1 << 10 };
    (void)stub; /* it is the frame's first word */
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
