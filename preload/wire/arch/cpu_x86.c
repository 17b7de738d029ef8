#include "preload/wire/arch/cpu.h"

#define BEGIN_FUNCTION(name) \
    ".text\n.globl " name "\n.hidden " name "\n.type " name ", @function\n" name ":\n"

/* clang-format off */
#ifdef __x86_64__
__asm__(BEGIN_FUNCTION("cpu_call_on_stack")
        "push %rbp\n"
        "mov %rsp, %rbp\n"
        "mov %rdx, %rsp\n"
        "mov %rdi, %rax\n"
        "mov %rsi, %rdi\n"
        "call *%rax\n"
        "leave\n"
        "ret\n");
#else
__asm__(BEGIN_FUNCTION("cpu_call_on_stack")
        "push %ebp\n"
        "mov %esp, %ebp\n"
        "mov 16(%ebp), %esp\n"
        "sub $12, %esp\n"
        "push 12(%ebp)\n"
        "call *8(%ebp)\n"
        "leave\n"
        "ret\n");
#endif
/* clang-format on */
