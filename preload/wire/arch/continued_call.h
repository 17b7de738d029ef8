/* Has a thread of a 64-bit process finish a system call that a stop has cut short, with no tracer.
 *
 * A stub takes steps from the thread's stack, each a system call, and adds up what they move. It
 * then takes an ending, and returns to where the first call was made, as the kernel would have.
 */
#ifndef PRELOAD_WIRE_ARCH_CONTINUED_CALL_H
#define PRELOAD_WIRE_ARCH_CONTINUED_CALL_H

#include "preload/wire/arch/remote_call.h"

struct system_call {
    int64_t number;
    uint64_t arguments[6];
};

struct step_rule {
    int64_t goes_on; /* the result after which the next step is taken; 0 in the last */
    uint64_t counts; /* all ones if a positive result adds to `done`, else 0 */
    int64_t if_zero; /* what a result of 0 becomes */
    uint64_t ending; /* the address of the struct cpu_ending */
};

struct continued_step {
    struct system_call call;
    struct step_rule rule;
};

#if defined __x86_64__
#include "preload/wire/arch/continued_call_x86.h"
#elif defined __aarch64__
#include "preload/wire/arch/continued_call_aarch64.h"
#endif

/* `done` is the result so far. Returns false if the thread cannot take an ending. */
bool cpu_ending_of(pid_t id, const cpu_registers *registers, int64_t done,
                   struct cpu_ending *ending);

#endif
