/* What the recorder must know of the machine and of its kernel's address space. */
#ifndef PRELOAD_WIRE_ARCH_MACHINE_H
#define PRELOAD_WIRE_ARCH_MACHINE_H

#include <elf.h>

struct machine {
    uint32_t elf_machine;
    uint64_t top;              /* of the address space */
    uint64_t upward_base;      /* where mmap starts to search upwards, before its random offset */
    uint64_t stack_randomness; /* the most by which the stack is moved down */
};

#if defined(__x86_64__) || defined(__i386__)
#define MACHINE_FAMILY "x86"
enum { MACHINE_HUGE_PAGE_BYTES = 2 << 20 };

/* From the kernel's arch/x86/mm/mmap.c. */
static inline struct machine machine_of(unsigned pointer_bytes, uint64_t page_bytes)
{
    uint64_t top = pointer_bytes == 4 ? 0xffffe000 : (UINT64_C(1) << 47) - page_bytes;
    return pointer_bytes == 4 ? (struct machine){EM_386, top, top / 3, 0x7ff * page_bytes}
                              : (struct machine){EM_X86_64, top, top / 3, 0x3fffff * page_bytes};
}
#endif

#endif
