/* Decodes and moves the instructions of a 64-bit program. For the recorder, which links the
 * decoder; the shim only copies what comes out. */
#ifndef PRELOAD_WIRE_ARCH_INSTRUCTIONS_H
#define PRELOAD_WIRE_ARCH_INSTRUCTIONS_H

#include "preload/wire/arch/cpu.h"

struct instruction {
    size_t bytes;    /* 0: there is no valid instruction */
    uint64_t target; /* of a direct call or jump, else 0 */
    bool is_jump;    /* a direct one, without a condition */
    bool is_padding;
};

/* `code` has `size` bytes, and is at `address` in the program. */
struct instruction cpu_decode(const uint8_t *code, size_t size, uint64_t address);

/* Finds bytes that may be a call or a long jump to `target`, without decoding what comes before.
 * Returns the offset of the first, or `size`. */
size_t cpu_find_branch(const uint8_t *code, size_t size, uint64_t address, uint64_t target);

/* Makes code that does what the instructions under a near jump at `address` would, and then goes on
 * after them. Returns how many bytes those take, or 0 if they cannot run elsewhere. */
size_t cpu_move_prologue(const uint8_t *code, size_t size, uint64_t address,
                         struct moved_code *moved);

#endif
