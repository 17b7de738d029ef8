/* Plans the rest of a system call, and leaves it to the thread (wire/arch/continued_call.h). */
#ifndef PRELOAD_RECORDER_STOP_CONTINUATION_H
#define PRELOAD_RECORDER_STOP_CONTINUATION_H

#include <poll.h>

#include "preload/recorder/stop/tracee.h"
#include "preload/wire/arch/continued_call.h"

enum { MAX_STEPS = 3, CONTINUATION_BYTES = 576 + sizeof(struct cpu_ending) };

struct continuation {
    pid_t id;
    cpu_registers registers; /* as the call was made, with its result so far */
    int64_t done;            /* that result, if it is a count; else 0 */
    bool in_stub;            /* the call is a step of an earlier plan */
    struct continued_step steps[MAX_STEPS];
    size_t step_count;
    uint8_t stack[CONTINUATION_BYTES]; /* its last `stack_bytes` go below the red zone */
    size_t stack_bytes;
};

/* Starts an empty plan. Returns false unless the thread was stopped in a system call. */
bool continuation_begin(struct continuation *plan, pid_t id);

/* Makes it a plan for the program's own call, with all that an earlier plan has done of it. Returns
 * false if the earlier plan is best left to run. */
bool continuation_take_over(struct continuation *plan);

/* Returns the address that these bytes, a whole number of words, will have. */
uint64_t continuation_add_data(struct continuation *plan, const void *bytes, size_t size);

/* A step whose result counts. Any next step is taken only if the result is `whole`. */
void continuation_add_call(struct continuation *plan, struct system_call call, uint64_t whole);

/* A step that waits until the descriptor is ready, or else ends the call with that error. */
void continuation_add_wait(struct continuation *plan, struct pollfd descriptor, int64_t left_us,
                           int error);

/* Has the thread follow the plan when it resumes, unless a signal's handler ends the call first.
 * `tracee` is its process. If there is no room for the stub, the thread is left as it was. */
void continuation_start(struct continuation *plan, const struct tracee *tracee);

static inline struct timespec timespec_of(int64_t us)
{
    return (struct timespec){us / G_USEC_PER_SEC, us % G_USEC_PER_SEC * 1000};
}

#endif
