/* What cpu.h asks for, on aarch64. */
#ifndef PRELOAD_WIRE_ARCH_CPU_AARCH64_H
#define PRELOAD_WIRE_ARCH_CPU_AARCH64_H

#include <elf.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>

#include "preload/wire/arch/encodings_aarch64.h"

enum { CPU_MAX_PAGE_BYTES = 64 << 10, CACHE_LINE_BYTES = 64, CPU_MAX_JUMP_BYTES = 20 };
enum { CPU_LANDING_PAD_BYTES = 4, CPU_INSTRUCTION_SHIFT = 2 };
enum { CPU_HAS_LINK_REGISTER = true, CPU_LOCALS_ARE_ABOVE = true };
enum { CPU_NEAR_JUMP_BYTES = 4, CPU_NEAR_JUMP_REACH = (1 << 27) - 4, CPU_FAR_JUMP_BYTES = 16 };
enum { CPU_MAX_PROLOGUE_BYTES = 8, CPU_MOVED_CODE_BYTES = 32 };
enum { CPU_MACHINE_64 = EM_AARCH64, CPU_MACHINE_32 = EM_NONE };

#define CPU_RELOCATION_TYPE ELF64_R_TYPE
#define CPU_RELOCATION_SYMBOL ELF64_R_SYM
#define CPU_SYS_MMAP SYS_mmap
#define CPU_MMAP_OFFSET_UNIT 1
#define CPU_DT_RELOCATIONS DT_RELA
#define CPU_DT_RELOCATION_BYTES DT_RELASZ
#define CPU_DT_RELATIVE_COUNT DT_RELACOUNT
#define CPU_FILE_OFFSET(offset) (offset)
#define CPU_UNWIND_COLUMNS 31, 29, 30 /* sp, x29, x30 */
typedef Elf64_Rela cpu_relocation;

#define cpu_prefetch_for_write(address) __builtin_prefetch(address, 1)
#define cpu_thread_pointer() __builtin_thread_pointer()
#define cpu_thread_vector() (*(const uintptr_t *const *)cpu_thread_pointer())
#define cpu_untagged(word) ((word) & (UINTPTR_MAX >> 8))

/* These are libc's names that no other library replaces. Both work before any constructor. */
int __getpagesize(void);
unsigned long __getauxval(unsigned long type);

/* As a shift, so that dividing by it is one too. */
static inline size_t cpu_page_bytes(void)
{
    static _Atomic unsigned known;
    unsigned shift = atomic_load_explicit(&known, memory_order_relaxed);
    if (__builtin_expect(shift == 0, 0))
        atomic_store_explicit(&known, shift = (unsigned)__builtin_ctz((unsigned)__getpagesize()),
                              memory_order_relaxed);
    return (size_t)1 << shift;
}

/* As the loader calls it. */
static inline void *cpu_resolve_ifunc(void *resolver)
{
    const uint64_t has_second = UINT64_C(1) << 62;
    const uint64_t features[3] = {sizeof features, __getauxval(AT_HWCAP), __getauxval(AT_HWCAP2)};
    return ((void *(*)(uint64_t, const uint64_t *))resolver)(features[1] | has_second, features);
}

/* xpaclri does nothing on a CPU that cannot sign. */
static inline uintptr_t cpu_unsigned(uintptr_t word)
{
    register uintptr_t link __asm__("x30") = word;
    __asm__("hint #7" : "+r"(link));
    return link;
}

/* The saved frame pointer may lie anywhere in a frame. Clang's __builtin_dwarf_cfa gives that. */
#ifdef __clang__
#define CPU_CALLERS_SP() __builtin_sponentry()
#else
#define CPU_CALLERS_SP() __builtin_dwarf_cfa()
#endif
#define CALLER \
    ((struct caller){.ip = (uintptr_t)__builtin_return_address(0), \
                     .sp = (uintptr_t)CPU_CALLERS_SP(), \
                     .fp = *(const uintptr_t *)__builtin_frame_address(0)})

/* The kernel's code for a handler to return to has no tables, so unwinders know it by sight. */
static inline const uint16_t *cpu_signal_places(uintptr_t ip)
{
    enum { X0 = 312 }; /* in the frame */
    static const uint16_t places[UNWIND_REGISTERS] = {X0 + 32 * 8, X0 + 31 * 8, X0 + 29 * 8,
                                                      X0 + 30 * 8};
    static const uint32_t code[] = {A64_MOVE_TO_X8(SYS_rt_sigreturn), A64_SYSTEM_CALL};
    bool is_in_one_page = ip % cpu_page_bytes() <= cpu_page_bytes() - sizeof code;
    return is_in_one_page && memcmp((const void *)ip, code, sizeof code) == 0 ? places : NULL;
}

static inline bool cpu_is_breakpoint(const uint8_t *code)
{
    return (a64_at(code) & A64_BREAK_MASK) == A64_BREAK;
}

static inline bool cpu_is_landing_pad(const uint8_t *code)
{
    return (a64_at(code) & A64_LANDING_MASK) == A64_LANDING;
}

/* A system call's stub starts with a landing pad or a nop, and then loads its number. */
static inline size_t cpu_harmless_bytes(const uint8_t *code)
{
    uint32_t first = a64_at(code);
    return cpu_is_landing_pad(code) || first == A64_NOP || a64_moves_to_x8(first) ? sizeof first
                                                                                  : 0;
}

/* It changes x16, which a call through the PLT does too. */
static inline void cpu_encode_far_jump(uint8_t *code, uint64_t to)
{
    static const uint32_t through_next_word[] = {0x58000050 /* ldr x16, .+8 */,
                                                 0xd61f0200 /* br */};
    memcpy(code, through_next_word, sizeof through_next_word);
    memcpy(code + sizeof through_next_word, &to, sizeof to);
}

/* An instruction that signs the return address is a landing pad too, so another takes its place. */
static inline size_t cpu_encode_jump(uint8_t *code, uintptr_t from, uintptr_t to)
{
    size_t pad = a64_signs_return(a64_at((const uint8_t *)from)) ? CPU_LANDING_PAD_BYTES : 0;
    uintptr_t distance = to - (from + pad);
    a64_put(code, A64_LANDING_FOR_CALL);
    if (distance + CPU_NEAR_JUMP_REACH > 2 * (uintptr_t)CPU_NEAR_JUMP_REACH) {
        cpu_encode_far_jump(code + pad, to);
        return pad + CPU_FAR_JUMP_BYTES;
    }
    a64_put(code + pad, a64_aimed(A64_JUMP, from + pad, to));
    return pad + CPU_NEAR_JUMP_BYTES;
}

/* A function's first instructions, and the addresses in its file that some of them refer to. */
struct moved_code {
    uint64_t targets[CPU_MOVED_CODE_BYTES / sizeof(uint32_t)]; /* 0 for one that has none */
    uint32_t code[CPU_MOVED_CODE_BYTES / sizeof(uint32_t)];
    uint8_t count;
    uint8_t forges_return; /* it sets the link register without a call */
};

/* Writes the code as it must be at `address`, which counts as the file's addresses do. */
static inline void cpu_place_code(uint8_t *out, const struct moved_code *moved, uintptr_t address)
{
    for (size_t at = 0, i = 0; at < sizeof moved->code; at += sizeof *moved->code, i++)
        a64_put(out + at, moved->targets[i] != 0
                              ? a64_aimed(moved->code[i], address + at, moved->targets[i])
                              : moved->code[i]);
}

/* chkfeat clears the bit of a feature that is on, and does nothing on older CPUs. */
static inline bool cpu_has_shadow_stack(void)
{
    register uint64_t features __asm__("x16") = 1;
    __asm__ volatile("hint #40" : "+r"(features));
    return features == 0;
}

static inline bool cpu_relocation_holds_address(unsigned type)
{
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
}

static inline long cpu_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

#endif
