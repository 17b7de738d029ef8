#include "preload/wire/arch/instructions.h"

enum { BYTES = sizeof(uint32_t), LINK_REGISTER = 30, REGISTER_MASK = 31 };

/* A branch keeps its distance, in instructions, in one field. */
static const struct branch {
    uint32_t mask, value;
    unsigned lowest, bits;
    uint32_t opposite; /* the bit that turns its condition round, if it has one */
} branches[] = {
    {A64_BRANCH_MASK, A64_JUMP, 0, 26, 0},    {A64_BRANCH_MASK, A64_CALL, 0, 26, 0},
    {0xff000000, 0x54000000, 5, 19, 1},       /* b.cond */
    {0x7e000000, 0x34000000, 5, 19, 1 << 24}, /* cbz, cbnz */
    {0x7e000000, 0x36000000, 5, 14, 1 << 24}, /* tbz, tbnz */
};

static const struct branch *branch_of(uint32_t instruction)
{
    for (size_t i = 0; i < sizeof branches / sizeof *branches; i++)
        if ((instruction & branches[i].mask) == branches[i].value)
            return &branches[i];
    return NULL;
}

static uint64_t target_of(uint32_t instruction, uint64_t address)
{
    const struct branch *branch = branch_of(instruction);
    return branch != NULL ? address + a64_field(instruction, branch->lowest, branch->bits) * BYTES
                          : 0;
}

struct instruction cpu_decode(const uint8_t *code, size_t size, uint64_t address)
{
    if (size < BYTES)
        return (struct instruction){0};
    uint32_t instruction = a64_at(code);
    return (struct instruction){BYTES, target_of(instruction, address),
                                (instruction & A64_BRANCH_MASK) == A64_JUMP,
                                instruction == A64_NOP || instruction == 0};
}

size_t cpu_find_branch(const uint8_t *code, size_t size, uint64_t address, uint64_t target)
{
    for (size_t at = -address % BYTES; at + BYTES <= size; at += BYTES)
        if (target_of(a64_at(code + at), address + at) == target)
            return at;
    return size;
}

/* There is always room: the most is an instruction that signs, a call and the jump back. */
static void append(struct moved_code *moved, uint32_t instruction, uint64_t target)
{
    moved->code[moved->count] = instruction;
    moved->targets[moved->count++] = target;
}

/* The target of an adrp may be any address in its page, and so need not be 0. */
static void append_page(struct moved_code *moved, uint32_t into, uint64_t address)
{
    append(moved, A64_PAGE_OF | into, address | 1);
}

static void append_address(struct moved_code *moved, uint32_t into, uint64_t address)
{
    const uint32_t add_constant = 0x91000000;
    append_page(moved, into, address);
    append(moved,
           add_constant | (uint32_t)(address % (1 << A64_PAGE_BITS)) << 10 | into << 5 | into, 0);
}

/* A callee returns to the function itself, where unwinders have tables. A branch with a condition
 * has a short reach, so its opposite skips a jump. */
static void move_branch(uint32_t instruction, uint64_t address, struct moved_code *moved)
{
    const struct branch *branch = branch_of(instruction);
    uint32_t field = ((1U << branch->bits) - 1) << branch->lowest;
    if (branch->value == A64_CALL) {
        append_address(moved, LINK_REGISTER, address + BYTES);
        moved->forges_return = true;
    } else if (branch->opposite != 0) {
        append(moved, ((instruction ^ branch->opposite) & ~field) | 2 << branch->lowest, 0);
    }
    append(moved, A64_JUMP, target_of(instruction, address));
}

/* A load from beside the code; or one that a thread could wait in, and come back to code that has
 * no unwind tables. */
static bool must_stay(uint32_t instruction)
{
    bool loads_literal = (instruction & 0x3b000000) == 0x18000000;
    bool calls_register = (instruction & 0xfeff0000) == 0xd63f0000;
    return loads_literal || calls_register || instruction == A64_SYSTEM_CALL;
}

static bool move(uint32_t instruction, uint64_t address, struct moved_code *moved)
{
    uint64_t distance = a64_field(instruction, 5, 19) << 2 | (instruction >> 29 & 3);
    if (branch_of(instruction) != NULL)
        move_branch(instruction, address, moved);
    else if ((instruction & A64_ADDRESS_MASK) == A64_PAGE_OF)
        append_page(moved, instruction & REGISTER_MASK, address + (distance << A64_PAGE_BITS));
    else if ((instruction & A64_ADDRESS_MASK) == A64_ADDRESS_OF)
        append_address(moved, instruction & REGISTER_MASK, address + distance);
    else
        append(moved, instruction, 0);
    return !must_stay(instruction);
}

size_t cpu_move_prologue(const uint8_t *code, size_t size, uint64_t address,
                         struct moved_code *moved)
{
    size_t taken = size >= BYTES && a64_signs_return(a64_at(code)) ? 2 * BYTES : BYTES;
    *moved = (struct moved_code){0};
    for (size_t at = 0; at < taken; at += BYTES)
        if (at + BYTES > size || !move(a64_at(code + at), address + at, moved))
            return 0;
    append(moved, A64_JUMP, address + taken);
    return taken;
}
