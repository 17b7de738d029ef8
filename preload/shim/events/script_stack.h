/* Keeps a ring's script stack up to date, by sending what has changed since its last event. */
#ifndef PRELOAD_SHIM_EVENTS_SCRIPT_STACK_H
#define PRELOAD_SHIM_EVENTS_SCRIPT_STACK_H

#include "preload/shim/scripts/interpreter.h"
#include "preload/wire/producer.h"
#include "preload/wire/records.h"

/* What a ring's reader knows. Zeroed, it knows nothing. A native program never touches it. */
struct script_stack {
    uint32_t depth;
    struct script_frame sent[TRACE_MAX_SCRIPT_DEPTH]; /* outermost first */
    struct script_frame slots[SCRIPT_SLOTS];
    struct script_frames found; /* scratch, as is the next */
    struct ring_script_place place;
};

/* NULL unless script frames are recorded. Set at start-up. */
extern const struct interpreter *interpreter;

/* To be called, if there is an interpreter, before each record that has a stack. `body` is that of
 * a RING_MAPPING. The caller owns the ring. */
void script_stack_send(struct script_stack *stack, struct ring_producer *ring, enum ring_tag tag,
                       const void *body);

/* The same before an object, which the interpreter makes under its own lock. */
ALWAYS_INLINE void script_stack_send_locked(struct script_stack *stack, struct ring_producer *ring)
{
    struct reading reading = reading_begin();
    bool is_as_sent = interpreter->is_as_seen != NULL && interpreter->is_as_seen(&stack->found);
    reading_end(reading);
    if (!is_as_sent)
        script_stack_send(stack, ring, RING_ALIGNED, NULL);
}

/* For a ring with a new reader. */
static inline void script_stack_reset(struct script_stack *stack)
{
    if (interpreter != NULL)
        memset(stack, 0, sizeof *stack);
}

#endif
