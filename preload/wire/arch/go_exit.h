/* The code of Go's runtime.exit. At the offset CPU_GO_EXIT_JUMP_AT a jump to a C function has room,
 * and CPU_GO_EXIT_STATUS gives that function the status, given its first argument. */
#ifndef PRELOAD_WIRE_ARCH_GO_EXIT_H
#define PRELOAD_WIRE_ARCH_GO_EXIT_H

#if defined __x86_64__
/* mov 8(%rsp), %edi; mov $SYS_exit_group, %eax; syscall; ret; and padding */
#define CPU_GO_EXIT_CODE "\x8b\x7c\x24\x08\xb8\xe7\0\0\0\x0f\x05\xc3\xcc\xcc\xcc\xcc\xcc"
#define CPU_GO_EXIT_JUMP_AT 4
#define CPU_GO_EXIT_STATUS(argument) (argument)
#elif defined __aarch64__
/* ldrsw x0, [sp, #8]; mov x8, #SYS_exit_group; svc #0; ret */
#define CPU_GO_EXIT_CODE "\xe0\x0b\x80\xb9\xc8\x0b\x80\xd2\x01\0\0\xd4\xc0\x03\x5f\xd6"
#define CPU_GO_EXIT_JUMP_AT 0
#define CPU_GO_EXIT_STATUS(argument) ((void)(argument), *(const int *)(CALLER.sp + 8))
#endif

#endif
