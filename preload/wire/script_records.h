/* How a ring carries its script stack, which is apart from the native one.
 *
 * A place is a function, file and line. The producer defines places in numbered slots, and may
 * redefine a slot at any time: frames that are already on the stack keep their place.
 */
#ifndef PRELOAD_WIRE_SCRIPT_RECORDS_H
#define PRELOAD_WIRE_SCRIPT_RECORDS_H

#include <stdint.h>

enum {
    SCRIPT_SLOTS = 1 << 10, /* slot 0 is no place */
    SCRIPT_NAME_BYTES = 512,

    /* The argument of RING_SCRIPT_CALL, above a count of 0 words: whether native code entered the
     * evaluator for this frame, its slot, and how many frames lie outside it. RING_SCRIPT_RETURN
     * has only the last, for the frames that stay. */
    SCRIPT_ENTRY_SHIFT = 16,
    SCRIPT_SLOT_SHIFT = 17,
    SCRIPT_DEPTH_SHIFT = 32,
};

/* The body of RING_SCRIPT_PLACE, cut short after its names. */
struct ring_script_place {
    uint32_t slot;
    uint32_t language; /* a trace_language */
    uint32_t line;     /* 0 if unknown */
    uint32_t name_bytes;
    char names[2 * SCRIPT_NAME_BYTES]; /* the function's and the file's, each ended by NUL */
};

#endif
