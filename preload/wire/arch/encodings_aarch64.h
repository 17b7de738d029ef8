/* The few A64 instructions that are recognised or written. Each is one 32-bit word. */
#ifndef PRELOAD_WIRE_ARCH_ENCODINGS_AARCH64_H
#define PRELOAD_WIRE_ARCH_ENCODINGS_AARCH64_H

#include <stdbool.h>
#include <stdint.h>

#define A64_NOP 0xd503201fU
#define A64_SYSTEM_CALL 0xd4000001U /* svc #0 */
#define A64_BREAK 0xd4200000U       /* brk, with any number */
#define A64_BREAK_MASK 0xffe0001fU
#define A64_LANDING 0xd503241fU /* bti, of any kind */
#define A64_LANDING_MASK 0xffffff3fU
#define A64_LANDING_FOR_CALL 0xd503245fU
#define A64_JUMP 0x14000000U /* b */
#define A64_CALL 0x94000000U /* bl */
#define A64_BRANCH_MASK 0xfc000000U
#define A64_PAGE_OF 0x90000000U    /* adrp */
#define A64_ADDRESS_OF 0x10000000U /* adr */
#define A64_ADDRESS_MASK 0x9f000000U
#define A64_MOVE_TO_X8(number) (0xd2800008U | (uint32_t)(number) << 5)

enum { A64_PAGE_BITS = 12 }; /* for adrp, whatever the size of a page */

static inline uint32_t a64_at(const uint8_t *code)
{
    uint32_t instruction;
    __builtin_memcpy(&instruction, code, sizeof instruction);
    return instruction;
}

static inline void a64_put(uint8_t *code, uint32_t instruction)
{
    __builtin_memcpy(code, &instruction, sizeof instruction);
}

/* The signed field of `bits` bits that starts at bit `lowest`. */
static inline uint64_t a64_field(uint32_t instruction, unsigned lowest, unsigned bits)
{
    return (uint64_t)((int64_t)((uint64_t)instruction << (64 - lowest - bits)) >> (64 - bits));
}

/* paciasp or pacibsp */
static inline bool a64_signs_return(uint32_t instruction)
{
    return (instruction & ~0x40U) == 0xd503233fU;
}

/* A constant, to x8 or w8. */
static inline bool a64_moves_to_x8(uint32_t instruction)
{
    return ((instruction | 1U << 31) & ~(0xffffU << 5)) == A64_MOVE_TO_X8(0);
}

/* A b or an adrp that has no target yet, as it must be at `address` to refer to `target`. */
static inline uint32_t a64_aimed(uint32_t instruction, uint64_t address, uint64_t target)
{
    uint32_t pages = (uint32_t)((target >> A64_PAGE_BITS) - (address >> A64_PAGE_BITS));
    if ((instruction & A64_ADDRESS_MASK) == A64_PAGE_OF)
        return instruction | (pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5;
    return instruction | ((uint32_t)((target - address) >> 2) & ~A64_BRANCH_MASK);
}

#endif
