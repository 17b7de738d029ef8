/* What continued_call.h asks for, on x86-64. */
#ifndef PRELOAD_WIRE_ARCH_CONTINUED_CALL_X86_H
#define PRELOAD_WIRE_ARCH_CONTINUED_CALL_X86_H

struct cpu_ending {
    int64_t done; /* the result, unless it is 0: the last step's result is then */
    struct system_call call;
    uint64_t ip, flags, sp;
};

/* It changes only what a system call does, and makes no `ret`, which a shadow stack would check. */
/* clang-format off */
static const uint8_t cpu_continuation_stub[] = {
    0x58, 0x5f, 0x5e, 0x5a,             /* step: pop %rax, %rdi, %rsi, %rdx */
    0x41, 0x5a, 0x41, 0x58, 0x41, 0x59, /*   pop %r10, %r8, %r9 */
    0x0f, 0x05,                         /*   syscall */
    0x59, 0x5a, 0x5f, 0x5e,             /*   pop %rcx, %rdx, %rdi, %rsi: the rule */
    0x48, 0x85, 0xc0,                   /*   test %rax, %rax */
    0x48, 0x0f, 0x44, 0xc7,             /*   cmovz %rdi, %rax */
    0x7e, 0x0b,                         /*   jle end */
    0x48, 0x21, 0xc2,                   /*   and %rax, %rdx */
    0x48, 0x01, 0x16,                   /*   add %rdx, (%rsi) */
    0x48, 0x39, 0xc8,                   /*   cmp %rcx, %rax */
    0x74, 0xdc,                         /*   je step */
    0x48, 0x89, 0xf4,                   /* end: mov %rsi, %rsp */
    0x5a,                               /*   pop %rdx */
    0x48, 0x85, 0xd2,                   /*   test %rdx, %rdx */
    0x48, 0x0f, 0x45, 0xc2,             /*   cmovnz %rdx, %rax */
    0x59, 0x5f, 0x5e, 0x5a,             /*   pop %rcx, %rdi, %rsi, %rdx */
    0x41, 0x5a, 0x41, 0x58, 0x41, 0x59, /*   pop %r10, %r8, %r9 */
    0x59, 0x9d, 0x5c,                   /*   pop %rcx; popf; pop %rsp */
    0x3e, 0xff, 0xe1,                   /*   notrack jmp *%rcx */
};
/* clang-format on */

/* A thread in a step's call is this far into the stub, and its stack pointer is at the rule. */
enum { CPU_CONTINUATION_CALL_END = 12 };

static inline struct system_call cpu_system_call_of(const cpu_registers *r)
{
    return (struct system_call){(int64_t)r->orig_rax,
                                {r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9}};
}

static inline void cpu_set_system_call(cpu_registers *r, const struct system_call *call)
{
    unsigned long long *places[] = {&r->rdi, &r->rsi, &r->rdx, &r->r10, &r->r8, &r->r9};
    r->orig_rax = (uint64_t)call->number;
    for (size_t i = 0; i < sizeof places / sizeof *places; i++)
        *places[i] = call->arguments[i];
}

/* Makes the registers those of the first call again, but for its result. */
static inline void cpu_take_ending(cpu_registers *r, const struct cpu_ending *ending)
{
    cpu_set_system_call(r, &ending->call);
    r->rip = ending->ip;
    r->eflags = ending->flags;
    r->rsp = ending->sp;
}

/* Whether the bytes before a thread's place are the usual way in. `int $0x80` has other numbers. */
static inline bool cpu_is_system_call(const uint8_t code[CPU_SYSTEM_CALL_BYTES])
{
    return code[0] == 0x0f && code[1] == 0x05;
}

#endif
