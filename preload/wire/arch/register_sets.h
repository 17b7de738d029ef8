/* Where things lie in the sets of registers that ptrace gives and that a core holds. */
#ifndef PRELOAD_WIRE_ARCH_REGISTER_SETS_H
#define PRELOAD_WIRE_ARCH_REGISTER_SETS_H

#include <elf.h>
#include <stdbool.h>

/* The set NT_PRSTATUS, for one width of process. Places are counted in words. */
struct general_set {
    unsigned pointer_bytes, count;
    unsigned result, call, instruction, stack, thread_pointer; /* each is `count` if absent */
    uint64_t close_call;                                       /* that system call's number */
};

/* A part of another set, in bytes. A set may end before its part does. */
struct register_part {
    unsigned type, start, end;
    unsigned thread_pointer_bytes; /* if it is the thread pointer, in processes of that width */
    bool outlives_calls;           /* a function keeps it for its caller; these parts come first */
};

#if defined(__x86_64__) || defined(__i386__)
enum { REGISTER_SET_BYTES = 2688 }; /* the most that matter of any */

static const struct general_set general_sets[] = {{8, 27, 10, 15, 16, 19, 21, 3},
                                                  {4, 17, 6, 11, 12, 15, 17, 6}};

/* SSE; what AVX and AVX-512 add; and the base of the first segment, which is glibc's. A 32-bit
 * process has its SSE registers only in the larger set. */
static const struct register_part register_parts[] = {
    {NT_PRFPREG, 160, 416, 0, false},
    {NT_X86_XSTATE, 160, 416, 0, false},
    {NT_X86_XSTATE, 576, REGISTER_SET_BYTES, 0, false},
    {NT_386_TLS, 4, 8, 4, false},
};
#elif defined(__aarch64__)
enum { REGISTER_SET_BYTES = 528 };

static const struct general_set general_sets[] = {{8, 34, 0, 34, 32, 31, 34, 57}};

/* v8 to v15, where compilers also keep pointers; the other vector registers; and tpidr_el0. */
static const struct register_part register_parts[] = {
    {NT_PRFPREG, 128, 256, 0, true},
    {NT_PRFPREG, 0, 128, 0, false},
    {NT_PRFPREG, 256, 512, 0, false},
    {NT_ARM_TLS, 0, 8, 8, false},
};
#endif

#endif
