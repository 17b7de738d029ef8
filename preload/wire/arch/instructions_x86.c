#include "preload/wire/arch/instructions.h"

#include <Zydis/Zydis.h>

enum { CALL = 0xe8, JUMP = 0xe9, SHORT_CONDITION = 0x70, NEAR_CONDITION = 0x80, ESCAPE = 0x0f };

static bool decode(const uint8_t *code, size_t size, ZydisDecodedInstruction *decoded)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, decoded));
}

static uint64_t target_of(const ZydisDecodedInstruction *decoded, uint64_t address)
{
    return decoded->raw.imm[0].is_relative ? address + decoded->length + decoded->raw.imm[0].value.u
                                           : 0;
}

struct instruction cpu_decode(const uint8_t *code, size_t size, uint64_t address)
{
    ZydisDecodedInstruction decoded;
    if (!decode(code, size, &decoded))
        return (struct instruction){0};
    uint64_t target = target_of(&decoded, address);
    return (struct instruction){
        decoded.length, target, target != 0 && decoded.mnemonic == ZYDIS_MNEMONIC_JMP,
        decoded.mnemonic == ZYDIS_MNEMONIC_NOP || decoded.mnemonic == ZYDIS_MNEMONIC_INT3};
}

size_t cpu_find_branch(const uint8_t *code, size_t size, uint64_t address, uint64_t target)
{
    uint32_t wanted = (uint32_t)(target - address - CPU_NEAR_JUMP_BYTES), distance;
    for (size_t at = 0; at + CPU_NEAR_JUMP_BYTES <= size; at++, wanted--) {
        memcpy(&distance, code + at + 1, sizeof distance);
        if (distance == wanted &&
            (code[at] == CALL || code[at] == JUMP || (code[at] & 0xf0) == NEAR_CONDITION))
            return at;
    }
    return size;
}

/* There is always room: the most is two short branches, a call and the jump back, in 39 bytes. */
static void append(struct moved_code *moved, const void *bytes, size_t size)
{
    memcpy(moved->code + moved->bytes, bytes, size);
    moved->bytes += size;
}

/* The distance at `offset` counts from the end of the code so far. */
static void refer(struct moved_code *moved, size_t offset, uint64_t target)
{
    uint32_t distance = (uint32_t)(target - moved->bytes);
    memcpy(moved->code + offset, &distance, sizeof distance);
    moved->distances |= UINT64_C(1) << offset;
}

static void append_with_target(struct moved_code *moved, const uint8_t *opcode, size_t size,
                               uint64_t target)
{
    append(moved, opcode, size);
    moved->bytes += sizeof(uint32_t);
    refer(moved, moved->bytes - sizeof(uint32_t), target);
}

/* The callee returns to the function itself, where unwinders have tables. */
static void append_call(struct moved_code *moved, uint64_t target, uint64_t return_address)
{
    static const uint8_t push_twice_and_load_rax[] = {0x50, 0x50, 0x48, 0x8d, 0x05};
    static const uint8_t store_pop_and_jump[] = {0x48, 0x89, 0x44, 0x24, 0x08, 0x58, JUMP};
    append_with_target(moved, push_twice_and_load_rax, sizeof push_twice_and_load_rax,
                       return_address);
    append_with_target(moved, store_pop_and_jump, sizeof store_pop_and_jump, target);
    moved->forges_return = true;
}

static bool move_branch(const ZydisDecodedInstruction *decoded, uint64_t address,
                        struct moved_code *moved)
{
    uint64_t target = target_of(decoded, address);
    unsigned conditional =
        decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? SHORT_CONDITION : NEAR_CONDITION;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_JMP)
        append_with_target(moved, (uint8_t[]){JUMP}, 1, target);
    else if (decoded->mnemonic == ZYDIS_MNEMONIC_CALL)
        append_call(moved, target, address + decoded->length);
    else if ((decoded->opcode & 0xf0) == conditional)
        append_with_target(moved, (uint8_t[]){ESCAPE, NEAR_CONDITION | (decoded->opcode & 0x0f)}, 2,
                           target);
    else
        return false;
    return true;
}

static bool move(const ZydisDecodedInstruction *decoded, const uint8_t *code, uint64_t address,
                 struct moved_code *moved)
{
    if (decoded->raw.imm[0].is_relative)
        return move_branch(decoded, address, moved);
    /* A thread could wait in these, and come back to code that has no unwind tables. */
    if (decoded->mnemonic == ZYDIS_MNEMONIC_CALL || decoded->mnemonic == ZYDIS_MNEMONIC_SYSCALL)
        return false;
    size_t start = moved->bytes;
    append(moved, code, decoded->length);
    if (!(decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM) || decoded->raw.modrm.mod != 0 ||
        decoded->raw.modrm.rm != 5)
        return true;
    refer(moved, start + decoded->raw.disp.offset,
          address + decoded->length + (uint64_t)decoded->raw.disp.value);
    return decoded->address_width == 64 && decoded->raw.disp.size == 32;
}

size_t cpu_move_prologue(const uint8_t *code, size_t size, uint64_t address,
                         struct moved_code *moved)
{
    ZydisDecodedInstruction decoded;
    size_t taken = 0;
    *moved = (struct moved_code){0};
    for (; taken < CPU_NEAR_JUMP_BYTES; taken += decoded.length)
        if (!decode(code + taken, size - taken, &decoded) ||
            !move(&decoded, code + taken, address + taken, moved))
            return 0;
    append_with_target(moved, (uint8_t[]){JUMP}, 1, address + taken);
    return taken;
}
