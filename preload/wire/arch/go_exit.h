/* The code of Go's runtime.exit. At the offset CPU_GO_EXIT_JUMP_AT
 * the status is where a C function takes its first argument, and a jump has room. */
#ifndef PRELOAD_WIRE_ARCH_GO_EXIT_H
#define PRELOAD_WIRE_ARCH_GO_EXIT_H

#ifdef __x86_64__
/* mov 8(%rsp), %edi; mov $SYS_exit_group, %eax; syscall; ret; and padding */
#define CPU_GO_EXIT_CODE "\x8b\x7c\x24\x08\xb8\xe7\0\0\0\x0f\x05\xc3\xcc\xcc\xcc\xcc\xcc"
#define CPU_GO_EXIT_JUMP_AT 4
#endif

#endif
