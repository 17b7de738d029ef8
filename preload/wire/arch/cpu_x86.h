/* Everything in the shim that depends on the CPU, for x86-64 and i386. */
#ifndef PRELOAD_WIRE_ARCH_CPU_X86_H
#define PRELOAD_WIRE_ARCH_CPU_X86_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

enum { CPU_PAGE_BYTES = 4096, CPU_MAX_JUMP_BYTES = 13 };

/* The registers of a function at the point where it made a call. */
struct caller {
    uintptr_t ip;
    uintptr_t sp;
    uintptr_t bp;
};

/* The caller of the function in which this is expanded. It gives that function a frame pointer. */
#define CALLER caller_of_frame(__builtin_frame_address(0))

static inline struct caller caller_of_frame(const uintptr_t *frame)
{
    return (struct caller){.ip = frame[1], .sp = (uintptr_t)(frame + 2), .bp = frame[0]};
}

#ifdef __x86_64__

#define CPU_RELOCATION_TYPE ELF64_R_TYPE
#define CPU_RELOCATION_SYMBOL ELF64_R_SYM
#define CPU_SYS_MMAP SYS_mmap
#define CPU_MMAP_OFFSET_UNIT 1
typedef Elf64_Rela cpu_relocation;
enum {
    CPU_DT_RELOCATIONS = DT_RELA,
    CPU_DT_RELOCATION_BYTES = DT_RELASZ,
    CPU_DT_RELATIVE_COUNT = DT_RELACOUNT,
};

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

/* Encodes a jump to `to` that will be placed at `from`. Returns its length. */
static inline size_t cpu_encode_jump(uint8_t *code, uintptr_t from, uintptr_t to)
{
    static const uint8_t load_r11[] = {0x49, 0xbb}, jump_r11[] = {0x41, 0xff, 0xe3};
    (void)from;
    memcpy(code, load_r11, 2);
    memcpy(code + 2, &to, 8);
    memcpy(code + 10, jump_r11, 3);
    return 13;
}

#elif defined __i386__

#define CPU_RELOCATION_TYPE ELF32_R_TYPE
#define CPU_RELOCATION_SYMBOL ELF32_R_SYM
#define CPU_SYS_MMAP SYS_mmap2
#define CPU_MMAP_OFFSET_UNIT 4096
typedef Elf32_Rel cpu_relocation;
enum {
    CPU_DT_RELOCATIONS = DT_REL,
    CPU_DT_RELOCATION_BYTES = DT_RELSZ,
    CPU_DT_RELATIVE_COUNT = DT_RELCOUNT,
};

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

static inline size_t cpu_encode_jump(uint8_t *code, uintptr_t from, uintptr_t to)
{
    uintptr_t distance = to - (from + 5);
    code[0] = 0xe9;
    memcpy(code + 1, &distance, 4);
    return 5;
}

#else
#error "fragtrace supports x86-64 and i386"
#endif

static inline void cpu_prefetch_for_write(const void *address)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* Calls `function(argument)` with the stack pointer at `top`, which is 16-byte aligned. */
void cpu_call_on_stack(void (*function)(void *), void *argument, void *top);

#endif
