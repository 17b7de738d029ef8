/* What the code before a return address says of the call that was made there. */
#ifndef PRELOAD_WIRE_ARCH_CALL_SITE_H
#define PRELOAD_WIRE_ARCH_CALL_SITE_H

#include <stdint.h>

/* cpu_called_directly gives where a direct call went; 0 if the call was of another kind. */
#if defined(__x86_64__) || defined(__i386__)
static inline uintptr_t cpu_called_directly(uintptr_t return_address)
{
    const uint8_t *call = (const uint8_t *)return_address - 5;
    int32_t distance;
    __builtin_memcpy(&distance, call + 1, sizeof distance);
    return call[0] == 0xe8 ? return_address + (uintptr_t)(intptr_t)distance : 0;
}
#elif defined(__aarch64__)
#include "preload/wire/arch/encodings_aarch64.h"

static inline uintptr_t cpu_called_directly(uintptr_t return_address)
{
    uintptr_t address = return_address - sizeof(uint32_t);
    uint32_t call = a64_at((const uint8_t *)address);
    return (call & A64_BRANCH_MASK) == A64_CALL ? address + a64_field(call, 0, 26) * sizeof call
                                                : 0;
}
#endif

#endif
