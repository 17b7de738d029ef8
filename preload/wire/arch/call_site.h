/* What the code before a return address says of the call that was made there. */
#ifndef PRELOAD_WIRE_ARCH_CALL_SITE_H
#define PRELOAD_WIRE_ARCH_CALL_SITE_H

#include <stdint.h>

#if defined(__x86_64__) || defined(__i386__)
/* Where a direct call went; 0 if the call was of another kind. */
static inline uintptr_t cpu_called_directly(uintptr_t return_address)
{
    const uint8_t *call = (const uint8_t *)return_address - 5;
    int32_t distance;
    __builtin_memcpy(&distance, call + 1, sizeof distance);
    return call[0] == 0xe8 ? return_address + (uintptr_t)(intptr_t)distance : 0;
}
#endif

#endif
