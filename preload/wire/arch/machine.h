/* What the recorder must know of the machine and of its kernel's address space. */
#ifndef PRELOAD_WIRE_ARCH_MACHINE_H
#define PRELOAD_WIRE_ARCH_MACHINE_H

#include <elf.h>
#include <stdint.h>

struct machine {
    uint32_t elf_machine;
    uint64_t top;              /* of the address space */
    uint64_t upward_base;      /* where mmap starts to search upwards, before its random offset */
    uint64_t stack_randomness; /* the most by which the stack is moved down */
};

/* In glibc's descriptor of a thread, in bytes from its start. */
struct descriptor_layout {
    struct {
        unsigned at, to;
    } own_pointers[2]; /* fields that always point into it */
    unsigned links_at; /* to its neighbours */
};

enum { MACHINE_HUGE_PAGE_BYTES = 2 << 20 }; /* the smallest in common use */

#if defined(__x86_64__) || defined(__i386__)
#define MACHINE_FAMILY "x86"

static inline struct descriptor_layout descriptor_layout_of(unsigned pointer_bytes)
{
    return (struct descriptor_layout){{{0, 0}, {2 * pointer_bytes, 0}},
                                      pointer_bytes == 8 ? 0x2c0 : 0x60};
}

/* From the kernel's arch/x86/mm/mmap.c. */
static inline struct machine machine_of(unsigned pointer_bytes, uint64_t page_bytes)
{
    uint64_t top = pointer_bytes == 4 ? 0xffffe000 : (UINT64_C(1) << 47) - page_bytes;
    return pointer_bytes == 4 ? (struct machine){EM_386, top, top / 3, 0x7ff * page_bytes}
                              : (struct machine){EM_X86_64, top, top / 3, 0x3fffff * page_bytes};
}
#elif defined(__aarch64__)
#define MACHINE_FAMILY "aarch64"

/* Its table of thread-specific data starts with a block of its own. */
static inline struct descriptor_layout descriptor_layout_of(unsigned pointer_bytes)
{
    (void)pointer_bytes;
    return (struct descriptor_layout){{{0x310, 0x110}, {0x310, 0x110}}, 0xc0};
}

/* From the kernel's mm/util.c. How many bits an address has depends on its configuration, and shows
 * in where it has put this process's own first stack. */
static inline struct machine machine_of(unsigned pointer_bytes, uint64_t page_bytes)
{
    extern void *__libc_stack_end;
    uint64_t top = pointer_bytes == 4
                       ? (UINT64_C(1) << 32) - page_bytes
                       : UINT64_C(2) << (63 - __builtin_clzl((uintptr_t)__libc_stack_end));
    return (struct machine){pointer_bytes == 4 ? EM_ARM : EM_AARCH64, top, top / 4,
                            (UINT64_C(1) << 30) - page_bytes};
}
#endif

/* For a CPU that has no CPU_MACHINE_32. */
#define NARROW_UNSUPPORTED \
    "it is a 32-bit program, and on " MACHINE_FAMILY " only 64-bit ones are supported; a plain " \
    "`fragtrace inspect PID` still gives its figures"

#endif
