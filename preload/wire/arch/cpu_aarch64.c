#include "preload/wire/arch/cpu.h"

/* clang-format off */
__asm__(".text\n.p2align 2\n.globl cpu_call_on_stack\n.hidden cpu_call_on_stack\n"
        ".type cpu_call_on_stack, %function\n"
        "cpu_call_on_stack:\n"
        "stp x29, x30, [sp, #-16]!\n"
        "mov x29, sp\n"
        "mov sp, x2\n"
        "mov x2, x0\n"
        "mov x0, x1\n"
        "blr x2\n"
        "mov sp, x29\n"
        "ldp x29, x30, [sp], #16\n"
        "ret\n");
/* clang-format on */
