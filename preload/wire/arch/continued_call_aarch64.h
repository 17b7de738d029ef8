/* What continued_call.h asks for, on aarch64. */
#ifndef PRELOAD_WIRE_ARCH_CONTINUED_CALL_AARCH64_H
#define PRELOAD_WIRE_ARCH_CONTINUED_CALL_AARCH64_H

/* A system call keeps every register but x0, and only rt_sigreturn can jump without using one. So
 * the ending is a signal's frame. The kernel does not read the part that the first two take. */
struct cpu_ending {
    union {
        struct cpu_signal_frame frame;
        struct {
            int64_t done; /* the result, unless it is 0: the last step's result is then */
            uint64_t first_argument;
        };
    };
    struct cpu_state_part end_of_parts[2];
};

/* clang-format off */
static const uint32_t cpu_continuation_stub[] = {
    0x910003e9, /* step: mov x9, sp */
    0xa9400128, /*   ldp x8, x0, [x9] */
    0xa9410921, /*   ldp x1, x2, [x9, #16] */
    0xa9421123, /*   ldp x3, x4, [x9, #32] */
    0xf9401925, /*   ldr x5, [x9, #48] */
    0x9100e3ff, /*   add sp, sp, #56 */
    0xd4000001, /*   svc #0 */
    0x910003e9, /*   mov x9, sp */
    0xa9402d2a, /*   ldp x10, x11, [x9]: the rule */
    0xa941352c, /*   ldp x12, x13, [x9, #16] */
    0x910083ff, /*   add sp, sp, #32 */
    0xf94001ae, /*   ldr x14, [x13] */
    0xf100001f, /*   cmp x0, #0 */
    0x9a800180, /*   csel x0, x12, x0, eq */
    0x540000cd, /*   b.le end */
    0x8a00016b, /*   and x11, x11, x0 */
    0x8b0b01ce, /*   add x14, x14, x11 */
    0xf90001ae, /*   str x14, [x13] */
    0xeb0a001f, /*   cmp x0, x10 */
    0x54fffda0, /*   b.eq step */
    0xf10001df, /* end: cmp x14, #0 */
    0x9a8011c0, /*   csel x0, x14, x0, ne */
    0xf9009da0, /*   str x0, [x13, #312]: the frame's x0 */
    0x910001bf, /*   mov sp, x13 */
    0xd2801168, /*   mov x8, #139: rt_sigreturn */
    0xd4000001, /*   svc #0 */
};
/* clang-format on */

/* A thread in a step's call is this far into the stub, and its stack pointer is at the rule. */
enum { CPU_CONTINUATION_CALL_END = 28 };

static inline struct system_call cpu_system_call_of(const cpu_registers *r)
{
    const unsigned long long *x = r->general.regs;
    return (struct system_call){(int64_t)r->call,
                                {r->first_argument, x[1], x[2], x[3], x[4], x[5]}};
}

static inline void cpu_set_system_call(cpu_registers *r, const struct system_call *call)
{
    r->call = r->general.regs[8] = (uint64_t)call->number;
    r->first_argument = call->arguments[0];
    memcpy(r->general.regs + 1, call->arguments + 1, sizeof(uint64_t[5]));
}

/* Makes the registers those of the first call again, but for its result. */
static inline void cpu_take_ending(cpu_registers *r, const struct cpu_ending *ending)
{
    r->general = ending->frame.general;
    r->call = r->general.regs[8];
    r->first_argument = ending->first_argument;
}

static inline bool cpu_is_system_call(const uint8_t code[CPU_SYSTEM_CALL_BYTES])
{
    return a64_at(code) == A64_SYSTEM_CALL;
}

#endif
