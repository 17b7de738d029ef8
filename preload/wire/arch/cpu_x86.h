/* What cpu.h asks for, on x86-64 and i386. */
#ifndef PRELOAD_WIRE_ARCH_CPU_X86_H
#define PRELOAD_WIRE_ARCH_CPU_X86_H

#include <elf.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>

enum { CPU_MAX_PAGE_BYTES = 4096, CACHE_LINE_BYTES = 64, CPU_MAX_JUMP_BYTES = 13 };
enum { CPU_LANDING_PAD_BYTES = 4, CPU_INSTRUCTION_SHIFT = 0 };
enum { CPU_HAS_LINK_REGISTER = false, CPU_LOCALS_ARE_ABOVE = false };
enum { CPU_NEAR_JUMP_BYTES = 5, CPU_NEAR_JUMP_REACH = INT32_MAX, CPU_FAR_JUMP_BYTES = 14 };
enum { CPU_MAX_PROLOGUE_BYTES = 20, CPU_MOVED_CODE_BYTES = 48 };
enum { CPU_MACHINE_64 = EM_X86_64, CPU_MACHINE_32 = EM_386 };

#define cpu_page_bytes() CPU_MAX_PAGE_BYTES
#define cpu_resolve_ifunc(resolver) ((void *(*)(void))(resolver))()
#define cpu_thread_pointer() pthread_self() /* glibc's descriptor is there */
#define cpu_thread_vector() (((const uintptr_t *const *)cpu_thread_pointer())[1])
#define cpu_unsigned cpu_untagged
#define cpu_signal_places(ip) ((const uint16_t *)NULL)
#define CALLER caller_of_frame(__builtin_frame_address(0))

static inline uintptr_t cpu_untagged(uintptr_t word)
{
    return word;
}

static inline struct caller caller_of_frame(const uintptr_t *frame)
{
    return (struct caller){.ip = frame[1], .sp = (uintptr_t)(frame + 2), .fp = frame[0]};
}

static inline bool cpu_is_breakpoint(const uint8_t *code)
{
    return code[0] == 0xcc;
}

/* endbr64 or endbr32 */
static inline bool cpu_is_landing_pad(const uint8_t *code)
{
    return code[0] == 0xf3 && code[1] == 0x0f && code[2] == 0x1e && (code[3] | 1) == 0xfb;
}

/* Apart from a landing pad, a system call's stub may start by loading its number into eax. */
static inline size_t cpu_harmless_bytes(const uint8_t *code)
{
    return cpu_is_landing_pad(code) ? CPU_LANDING_PAD_BYTES : code[0] == 0xb8 ? 5 : 0;
}

/* One short instruction where it reaches: a debugger may later set a breakpoint on the next. */
static inline size_t cpu_encode_jump(uint8_t *code, uintptr_t from, uintptr_t to)
{
    static const uint8_t load_r11[] = {0x49, 0xbb}, jump_r11[] = {0x41, 0xff, 0xe3};
    intptr_t distance = (intptr_t)(to - (from + 5));
    if (distance == (int32_t)distance) {
        code[0] = 0xe9;
        memcpy(code + 1, &distance, 4);
        return 5;
    }
    memcpy(code, load_r11, 2);
    memcpy(code + 2, &to, sizeof to);
    memcpy(code + 10, jump_r11, 3);
    return 13;
}

/* In 64-bit code, from anywhere. It changes no register. */
static inline void cpu_encode_far_jump(uint8_t *code, uint64_t to)
{
    static const uint8_t through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};
    memcpy(code, through_next_word, sizeof through_next_word);
    memcpy(code + sizeof through_next_word, &to, sizeof to);
}

/* A function's first instructions, as they would be at address 0 of its file. */
struct moved_code {
    _Alignas(8) uint64_t distances; /* a bit for each offset where a 32-bit distance starts */
    uint8_t bytes;
    uint8_t forges_return; /* it pushes a return address without a call */
    uint8_t code[CPU_MOVED_CODE_BYTES];
};

/* Writes the code as it must be at `address`, which counts as the file's addresses do. */
static inline void cpu_place_code(uint8_t *out, const struct moved_code *moved, uintptr_t address)
{
    memcpy(out, moved->code, sizeof moved->code);
    for (uint32_t at = 0, distance; at + sizeof distance <= sizeof moved->code; at++) {
        if (!(moved->distances >> at & 1))
            continue;
        memcpy(&distance, out + at, sizeof distance);
        distance -= (uint32_t)address;
        memcpy(out + at, &distance, sizeof distance);
    }
}

/* rdsspd does nothing where there is none. */
static inline bool cpu_has_shadow_stack(void)
{
    uint32_t pointer = 0;
    __asm__ volatile(".byte 0xf3, 0x0f, 0x1e, 0xc8" : "+a"(pointer));
    return pointer != 0;
}

#ifdef __x86_64__

#define CPU_RELOCATION_TYPE ELF64_R_TYPE
#define CPU_RELOCATION_SYMBOL ELF64_R_SYM
#define CPU_SYS_MMAP SYS_mmap
#define CPU_MMAP_OFFSET_UNIT 1
#define CPU_DT_RELOCATIONS DT_RELA
#define CPU_DT_RELOCATION_BYTES DT_RELASZ
#define CPU_DT_RELATIVE_COUNT DT_RELACOUNT
#define CPU_FILE_OFFSET(offset) (offset)
#define CPU_UNWIND_COLUMNS 7, 6, 3 /* rsp, rbp, rbx */
#define cpu_prefetch_for_write(address) __asm__("prefetchw %0" : : "m"(*(const char *)(address)))
typedef Elf64_Rela cpu_relocation;

static inline bool cpu_relocation_holds_address(unsigned type)
{
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
}

static inline long cpu_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#else

#define CPU_RELOCATION_TYPE ELF32_R_TYPE
#define CPU_RELOCATION_SYMBOL ELF32_R_SYM
#define CPU_SYS_MMAP SYS_mmap2
#define CPU_MMAP_OFFSET_UNIT 4096
#define CPU_DT_RELOCATIONS DT_REL
#define CPU_DT_RELOCATION_BYTES DT_RELSZ
#define CPU_DT_RELATIVE_COUNT DT_RELCOUNT
#define CPU_FILE_OFFSET(offset) (offset), (uint64_t)(offset) >> 32
#define CPU_UNWIND_COLUMNS 4, 5, 3 /* esp, ebp, ebx */
#define cpu_prefetch_for_write(address) __builtin_prefetch(address, 1)
typedef Elf32_Rel cpu_relocation;

static inline bool cpu_relocation_holds_address(unsigned type)
{
    return type == R_386_JMP_SLOT || type == R_386_GLOB_DAT || type == R_386_32;
}

static inline long cpu_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    /* The sixth argument goes in ebp, which the compiler will not hand out. */
    long spilled[] = {number, f};
    long result = (long)spilled;
    __asm__ volatile("push %%ebp\n\tmov 4(%%eax), %%ebp\n\tmov (%%eax), %%eax\n\t"
                     "int $0x80\n\tpop %%ebp"
                     : "+a"(result)
                     : "b"(a), "c"(b), "d"(c), "S"(d), "D"(e)
                     : "memory");
    return result;
}

#endif
#endif
