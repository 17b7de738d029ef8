#include "preload/recorder/stop/continuation.h"

#include <sys/syscall.h>

#include "common/system/registers.h"
#include "preload/recorder/stop/thread.h"

/* A step that waits keeps its own time, and one that has failed has ended the call. */
bool continuation_take_over(struct continuation *plan)
{
    cpu_registers *registers = &plan->registers;
    int64_t result = (int64_t)CPU_SYSTEM_RESULT(registers);
    struct step_rule rule;
    struct cpu_ending ending;
    if (!(result > 0 || cpu_is_waiting(registers)) ||
        !thread_read(plan->id, CPU_SP(registers), &rule, sizeof rule) || rule.counts == 0 ||
        !thread_read(plan->id, rule.ending, &ending, sizeof ending))
        return false;
    cpu_take_ending(registers, &ending);
    plan->done += ending.done;
    CPU_SYSTEM_RESULT(registers) = (uint64_t)(plan->done > 0 ? plan->done : result);
    return true;
}

bool continuation_begin(struct continuation *plan, pid_t id)
{
    *plan = (struct continuation){.id = id};
    cpu_registers *registers = &plan->registers;
    uint8_t code[CPU_CONTINUATION_CALL_END];
    if (!cpu_registers_get(id, registers) || (int64_t)CPU_SYSTEM_CALL(registers) < 0 ||
        !thread_read(id, CPU_IP(registers) - sizeof code, code, sizeof code) ||
        !cpu_is_system_call(code + sizeof code - CPU_SYSTEM_CALL_BYTES))
        return false;
    plan->in_stub = memcmp(code, cpu_continuation_stub, sizeof code) == 0;
    plan->done = MAX((int64_t)CPU_SYSTEM_RESULT(registers), 0);
    return true;
}

static uint64_t stack_pointer(const struct continuation *plan)
{
    return (CPU_SP(&plan->registers) & -sizeof(uint64_t)) - RED_ZONE_BYTES - plan->stack_bytes;
}

uint64_t continuation_add_data(struct continuation *plan, const void *bytes, size_t size)
{
    plan->stack_bytes += size;
    g_assert(plan->stack_bytes <= sizeof plan->stack);
    memcpy(plan->stack + sizeof plan->stack - plan->stack_bytes, bytes, size);
    return stack_pointer(plan);
}

void continuation_add_call(struct continuation *plan, struct system_call call, uint64_t whole)
{
    plan->steps[plan->step_count++] =
        (struct continued_step){call, {.goes_on = (int64_t)whole, .counts = UINT64_MAX}};
}

void continuation_add_wait(struct continuation *plan, struct pollfd descriptor, int64_t left_us,
                           int error)
{
    struct timespec left = timespec_of(left_us);
    struct system_call call = {SYS_ppoll, {[1] = 1}};
    call.arguments[0] = continuation_add_data(plan, &descriptor, sizeof descriptor);
    call.arguments[2] = continuation_add_data(plan, &left, sizeof left);
    plan->steps[plan->step_count++] =
        (struct continued_step){call, {.goes_on = 1, .if_zero = -error}};
}

/* The ending is lower than the data, which the steps need while they run. The first step is in the
 * registers, as a call for the kernel to start again. */
void continuation_start(struct continuation *plan, const struct tracee *tracee)
{
    uint64_t stub = tracee_spare_code(tracee, sizeof cpu_return_stub, sizeof cpu_continuation_stub);
    struct cpu_ending ending;
    if (stub == 0 || !cpu_ending_of(plan->id, &plan->registers, plan->done, &ending))
        return;
    plan->stack_bytes += (stack_pointer(plan) - sizeof ending) % CPU_STACK_ALIGNMENT;
    uint64_t ending_address = continuation_add_data(plan, &ending, sizeof ending);
    plan->steps[plan->step_count - 1].rule.goes_on = 0;
    for (size_t i = plan->step_count; i-- > 0;) {
        struct continued_step *step = &plan->steps[i];
        step->rule.ending = ending_address;
        continuation_add_data(plan, &step->rule, sizeof step->rule);
        if (i > 0)
            continuation_add_data(plan, &step->call, sizeof step->call);
    }
    cpu_registers registers = plan->registers;
    cpu_set_system_call(&registers, &plan->steps[0].call);
    CPU_SYSTEM_RESULT(&registers) = (uint64_t)-RESTART_UNLESS_HANDLED;
    CPU_IP(&registers) = stub + CPU_CONTINUATION_CALL_END;
    CPU_SP(&registers) = stack_pointer(plan);
    if (tracee_write(tracee, stub, cpu_continuation_stub, sizeof cpu_continuation_stub) &&
        thread_write(plan->id, CPU_SP(&registers),
                     plan->stack + sizeof plan->stack - plan->stack_bytes, plan->stack_bytes))
        thread_registers_set(plan->id, &registers);
}
