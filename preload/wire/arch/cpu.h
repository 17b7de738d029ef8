/* All that depends on the CPU or the page size. Include this header, never a CPU's own, which
 * gives:
 *
 *   CPU_MAX_PAGE_BYTES, cpu_page_bytes()   the first for alignment, the second for the page in use
 *   cpu_syscall, CPU_SYS_MMAP, CPU_MMAP_OFFSET_UNIT, CPU_FILE_OFFSET (a 64-bit offset's arguments)
 *   CPU_MACHINE_*, cpu_relocation, CPU_RELOCATION_*, CPU_DT_*, cpu_resolve_ifunc    for ELF
 *   cpu_encode_jump(code, from, to)        a jump to be placed at `from`; returns its length
 *   cpu_harmless_bytes(code)               the length of a first instruction that may run before
 *                                          that jump, else 0; cpu_is_landing_pad, cpu_is_breakpoint
 *   CPU_NEAR_JUMP_*, cpu_encode_far_jump, struct moved_code, cpu_place_code, cpu_has_shadow_stack
 *                                          for patching a function that must still be called
 *   CPU_UNWIND_COLUMNS                     DWARF's numbers for the registers from UNWIND_SP on
 *   CPU_HAS_LINK_REGISTER                  whether a call leaves its return address in UNWIND_BASE,
 *                                          for the callee to save anywhere in its frame
 *   CPU_INSTRUCTION_SHIFT                  how many low bits are zero in every instruction's
 * address cpu_signal_places(ip)                  where a signal's frame has each unwind_register,
 * if `ip` returns from a handler and has no tables; else NULL cpu_unsigned(word),
 * cpu_untagged(word) a saved return address, and a pointer, as plain addresses cpu_thread_vector()
 * glibc's table of the thread's thread-local blocks CPU_LOCALS_ARE_ABOVE                   whether
 * those follow the thread pointer and its descriptor CALLER                                 the
 * caller of the function in which this is expanded; it gives that function a frame pointer
 *   cpu_thread_pointer, cpu_prefetch_for_write, CACHE_LINE_BYTES
 */
#ifndef PRELOAD_WIRE_ARCH_CPU_H
#define PRELOAD_WIRE_ARCH_CPU_H

#include <stdint.h>

/* The registers of a function at the point where it made a call. */
struct caller {
    uintptr_t ip, sp, fp;
};

/* UNWIND_BASE is the link register, or else a further one from which some frames are addressed. */
enum unwind_register { UNWIND_IP, UNWIND_SP, UNWIND_FP, UNWIND_BASE, UNWIND_REGISTERS };

/* Calls `function(argument)` with the stack pointer at `top`, which is 16-byte aligned. */
void cpu_call_on_stack(void (*function)(void *), void *argument, void *top);

#if defined __x86_64__ || defined __i386__
#include "preload/wire/arch/cpu_x86.h"
#elif defined __aarch64__
#include "preload/wire/arch/cpu_aarch64.h"
#else
#error "fragtrace supports x86-64, i386 and aarch64"
#endif

#endif
