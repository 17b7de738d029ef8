/* Leaks through 1,500 frames, each with an unusual unwind rule of its own: it saves a register far
 * below its return address. */
#include "scenarios/scenario.h"

static void *volatile sink;

NOINLINE void leak_below(void)
{
    sink = malloc(1);
}

void call_all(void);
#ifdef __aarch64__
__asm__(".text\n.type call_all, @function\ncall_all: .cfi_startproc\n"
        "str x30, [sp, #-16]!\n .cfi_def_cfa_offset 16\n .cfi_offset x30, -16\n"
        ".set size, 1040\n"
        ".rept 1500\n"
        "mov x9, #size\n sub sp, sp, x9\n .cfi_def_cfa_offset size + 16\n"
        "str x29, [sp]\n .cfi_offset x29, -size - 16\n"
        "bl leak_below\n"
        "mov x9, #size\n add sp, sp, x9\n .cfi_def_cfa_offset 16\n"
        ".set size, size + 16\n"
        ".endr\n"
        "ldr x30, [sp], #16\n ret\n .cfi_endproc\n .size call_all, . - call_all\n");
#else
__asm__(".text\n.type call_all, @function\ncall_all: .cfi_startproc\n"
        ".set size, 1032\n"
        ".rept 1500\n"
        "sub $size, %rsp\n .cfi_def_cfa_offset size + 8\n"
        "mov %rbx, (%rsp)\n .cfi_offset %rbx, -size - 8\n"
        "call leak_below\n"
        "add $size, %rsp\n .cfi_def_cfa_offset 8\n"
        ".set size, size + 16\n"
        ".endr\n"
        "ret\n .cfi_endproc\n .size call_all, . - call_all\n");
#endif

int main(void)
{
    call_all();
    return 0;
}
