/* Where things lie in the sets of registers that ptrace gives and that a core holds. */
#ifndef PRELOAD_WIRE_ARCH_REGISTER_SETS_H
#define PRELOAD_WIRE_ARCH_REGISTER_SETS_H

#include <elf.h>

/* The set NT_PRSTATUS, for one width of process. Places are counted in words. */
struct general_set {
    unsigned pointer_bytes, count;
    unsigned result, call, instruction, stack, thread_pointer; /* the last is `count` if absent */
    uint64_t close_call;                                       /* that system call's number */
};

/* A part of another set, in bytes. A set may end before its part does. */
struct register_part {
    unsigned type, start, end;
    unsigned thread_pointer_bytes; /* if it is the thread pointer, in processes of that width */
};

#if defined(__x86_64__) || defined(__i386__)
enum { REGISTER_SET_BYTES = 2688 }; /* the most that matter of any */

static const struct general_set general_sets[] = {{8, 27, 10, 15, 16, 19, 21, 3},
                                                  {4, 17, 6, 11, 12, 15, 17, 6}};

/* SSE; what AVX and AVX-512 add; and the base of the first segment, which is glibc's. A 32-bit
 * process has its SSE registers only in the larger set. */
static const struct register_part register_parts[] = {
    {NT_PRFPREG, 160, 416, 0},
    {NT_X86_XSTATE, 160, 416, 0},
    {NT_X86_XSTATE, 576, REGISTER_SET_BYTES, 0},
    {NT_386_TLS, 4, 8, 4},
};
#endif

#endif
