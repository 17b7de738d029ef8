#include <cpuid.h>

#include "preload/wire/arch/continued_call.h"

bool cpu_registers_get(pid_t id, cpu_registers *registers)
{
    size_t size = sizeof *registers;
    return cpu_set_get(id, NT_PRSTATUS, registers, &size) && size == sizeof *registers;
}

bool cpu_registers_set(pid_t id, const cpu_registers *registers, cpu_awaiter *await)
{
    (void)await;
    return cpu_set_put(id, NT_PRSTATUS, registers, sizeof *registers);
}

/* The registers have all of it. */
bool cpu_learn_restart(pid_t id, cpu_registers *registers, cpu_awaiter *await)
{
    (void)id, (void)registers, (void)await;
    return true;
}

bool cpu_call_is_certain(pid_t id, const cpu_registers *registers)
{
    (void)id, (void)registers;
    return true;
}

bool cpu_is_in_special_mode(pid_t id)
{
    (void)id;
    return false;
}

bool cpu_vectors_get(pid_t id, struct cpu_vectors *vectors)
{
    vectors->set = NT_X86_XSTATE;
    vectors->size = sizeof vectors->bytes;
    return cpu_set_get(id, vectors->set, vectors->bytes, &vectors->size);
}

/* Turns what ptrace gives into what a signal's frame holds, and returns the size
 * of that. The kernel refuses room for parts that the thread has not asked to use. */
static size_t vectors_for_frame(uint8_t *vectors)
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
static struct cpu_signal_frame signal_frame_of(const cpu_registers *r, uint64_t vectors,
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

void cpu_make_frame(struct cpu_frame *frame, uint64_t top, const cpu_registers *registers,
                    const struct cpu_vectors *vectors, uint64_t blocked, uint64_t stub)
{
    cpu_registers resumed = *registers;
    if (cpu_is_waiting(&resumed)) {
        resumed.rax = resumed.orig_rax;
        resumed.rip -= CPU_SYSTEM_CALL_BYTES;
    }
    memcpy(frame->bytes, vectors->bytes, sizeof vectors->bytes);
    size_t size = vectors_for_frame(frame->bytes);
    uint64_t place = (top - size) & -(uint64_t)CPU_VECTOR_ALIGNMENT;
    struct cpu_signal_frame head = signal_frame_of(&resumed, place, blocked, stub);
    frame->address = ((place - sizeof head) & ~UINT64_C(15)) - 8;
    frame->size = place + size - frame->address;
    memmove(frame->bytes + frame->size - size, frame->bytes, size);
    memcpy(frame->bytes, &head, sizeof head);
}

bool cpu_ending_of(pid_t id, const cpu_registers *r, int64_t done, struct cpu_ending *ending)
{
    (void)id;
    *ending = (struct cpu_ending){done, cpu_system_call_of(r), r->rip, r->eflags, r->rsp};
    return true;
}
