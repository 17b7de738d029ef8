/* What remote_call.h asks for, on aarch64. */
#ifndef PRELOAD_WIRE_ARCH_REMOTE_CALL_AARCH64_H
#define PRELOAD_WIRE_ARCH_REMOTE_CALL_AARCH64_H

/* The kernel keeps a call's number and first argument apart from the registers. */
typedef struct {
    struct user_regs_struct general;
    unsigned long long call, first_argument, thread_pointer;
    bool is_at_call_stop; /* the tracer has asked to stop at system calls */
    bool was_rewound; /* by the kernel, which has not said with which of the restarting results */
} cpu_registers;

enum { CPU_STACK_ALIGNMENT = 16, CPU_SYSTEM_CALL_BYTES = 4 };

#define CPU_AUDIT_ARCH AUDIT_ARCH_AARCH64 /* as seccomp names it */

#define CPU_IP(registers) ((registers)->general.pc)
#define CPU_SP(registers) ((registers)->general.sp)
#define CPU_THREAD_POINTER(registers) ((registers)->thread_pointer)
#define CPU_LINK(registers) cpu_unsigned((registers)->general.regs[30])
#define CPU_SYSTEM_CALL(registers) ((registers)->call) /* -1 outside one */
#define CPU_SYSTEM_RESULT(registers) ((registers)->general.regs[0])
#define CPU_SYSTEM_ARGUMENTS(registers) \
    { \
        (registers)->first_argument, (registers)->general.regs[1], (registers)->general.regs[2] \
    }
#define CPU_FIVE_FROM(x, n) (x)[n], (x)[(n) + 1], (x)[(n) + 2], (x)[(n) + 3], (x)[(n) + 4]
#define CPU_FIFTEEN_FROM(x, n) \
    CPU_FIVE_FROM(x, n), CPU_FIVE_FROM(x, (n) + 5), CPU_FIVE_FROM(x, (n) + 10)
#define CPU_DWARF_REGISTERS(r) \
    { \
        CPU_FIFTEEN_FROM((r)->general.regs, 0), CPU_FIFTEEN_FROM((r)->general.regs, 15), \
            CPU_LINK(r), CPU_SP(r) \
    }
#define CPU_STUB_RESULT(registers) ((registers)->general.regs[0]) /* what the function returned */

static const uint32_t cpu_return_stub[] = {A64_MOVE_TO_X8(SYS_rt_sigreturn), A64_SYSTEM_CALL};
enum { CPU_STUB_SIGRETURN = 0 };

#define CPU_FRAME_IP(frame) ((uint64_t)(frame)->general.pc)
#define CPU_FRAME_THIRD_ARGUMENT(frame) ((frame)->general.regs[2])
#define CPU_FRAME_RESULT(frame) ((int64_t)(frame)->general.regs[0])
#define CPU_FRAME_RESTARTED_CALL(frame) ((int64_t)(frame)->general.regs[8])
#define CPU_FRAME_RETURN_ADDRESS(frame) 0 /* it is in the link register instead */

/* The head of a part of the machine's state. A signal's frame ends with a list of such parts. */
struct cpu_state_part {
    uint32_t magic, size;
};

#define CPU_VECTORS_MAGIC 0x46508001U

struct cpu_frame_vectors {
    struct cpu_state_part part;
    uint32_t status, control;
    uint8_t registers[32][16];
};

/* Up to its first part, which every frame has. */
struct cpu_signal_frame {
    siginfo_t info;
    uint64_t flags, link;
    stack_t alternate_stack;
    uint64_t blocked, unused[16], fault_address;
    struct user_regs_struct general;
    uint64_t padding;
    struct cpu_frame_vectors vectors;
};

static inline bool cpu_is_signal_frame(const struct cpu_signal_frame *frame, uint64_t address)
{
    return address % CPU_STACK_ALIGNMENT == 0 && frame->vectors.part.magic == CPU_VECTORS_MAGIC &&
           frame->vectors.part.size == sizeof frame->vectors && frame->link == 0 &&
           frame->flags == 0;
}

/* The flags must not say that it has just made an indirect branch. */
static inline void cpu_prepare_call(cpu_registers *r, uint64_t frame, uint64_t stub,
                                    uint64_t function, const uint64_t arguments[CPU_CALL_ARGUMENTS])
{
    enum { BRANCH_TYPE = 3 << 10 };
    memcpy(r->general.regs, arguments, sizeof(uint64_t[CPU_CALL_ARGUMENTS]));
    r->general.regs[30] = stub;
    r->general.sp = frame;
    r->general.pc = function;
    r->general.pstate &= ~(uint64_t)BRANCH_TYPE;
    r->call = -1;
}

#endif
