/* The records in a ring. Each is a whole number of 64-bit words. The low byte of the first word is
 * its tag, and the rest of that word is its argument.
 *
 * A ring has a current stamp, thread and call stack, which apply to the records that follow.
 */
#ifndef PRELOAD_WIRE_RECORDS_H
#define PRELOAD_WIRE_RECORDS_H

#include <stdint.h>

#include "schema/trace_format.h"

enum ring_tag {
    /* One word. */
    RING_STAMP = 1, /* argument: the stamp */
    RING_THREAD,    /* argument: the thread's id */
    RING_THREAD_END,
    RING_FREE,         /* argument: the address */
    RING_RESIZE_BEGIN, /* argument: the address */
    RING_RESIZE_FAILED,
    RING_RESIZE_FREED,

    /* Three words: the address as argument; the size; the usable size, with log2 of the alignment
     * in its top byte. */
    RING_MALLOC,
    RING_CALLOC,
    RING_ALIGNED,
    RING_RESIZED,

    /* The low 16 bits of the argument count the words that follow. */
    RING_STACK,       /* keeps (argument >> 16) outer frames, and adds these, outermost first */
    RING_MAPPING,     /* struct ring_mapping */
    RING_FAILURE,     /* struct ring_failure */
    RING_TRACER,      /* struct ring_range: memory that the tracer has mapped for itself */
    RING_FORK,        /* one word: a serial number that the child presents when it joins */
    RING_POOL,        /* struct ring_pool, cut short after its name */
    RING_THREAD_INFO, /* struct ring_thread */
    RING_RESOURCE,    /* struct ring_resource */
    RING_DRAW,        /* two words: the size and weight of TRACE_DRAW */

    /* Requests, laid out likewise: the thread waits until the recorder has acted. */
    RING_STARTED,      /* a fresh image has declared the tracer's memory */
    RING_MAY_BE_PEAK,  /* much memory is about to be released */
    RING_CODE_CHANGED, /* struct ring_code */
    RING_MARK,         /* the label */
    RING_FIRST_FAILURE,
    RING_EXEC, /* the path */
    RING_EXEC_FAILED,
    RING_EXIT, /* one word: the status */

    /* The script stack, laid out likewise; see script_records.h. */
    RING_SCRIPT_PLACE,
    RING_SCRIPT_CALL,
    RING_SCRIPT_RETURN,
    RING_OBJECTS_HIDDEN, /* no body: Python is not using pymalloc as it is */

    /* No body: (argument >> 16) becomes the id of the current stack. Ids are given in order, and
     * giving one again withdraws those above it. */
    RING_STACK_ID,

    /* A RING_ALIGNED whose native stack is one frame. The current stack stays as it is. Three
     * words: the address as argument; ring_short_word with no id; and the return address. */
    RING_ONE_FRAME,

    /* Added to RING_MALLOC or one of its kind, for a small block whose stack has an id. The current
     * stack stays as it is. Two words: the address as argument; and ring_short_word. */
    RING_SHORT = 0x80,
};

enum {
    RING_TAG_BITS = 8,
    RING_BLOCK_WORDS = 3,
    RING_SHORT_WORDS = 2,
    RING_STACK_IDS = 1 << 12,
    RING_ALIGNMENT_SHIFT = 56,
    RING_MAX_TEXT_BYTES = 1024, /* longer text is cut */
};

struct ring_mapping {
    uint64_t call; /* a trace_tag from TRACE_MMAP to TRACE_BRK */
    uint64_t origin;
    uint64_t address;
    uint64_t size;
    uint64_t arguments[3]; /* as that trace record lists them */
};

struct ring_failure {
    uint64_t call; /* a trace_failed_call */
    uint64_t size;
    uint64_t error;
    uint64_t prot;
    uint64_t flags;
    uint64_t address_limit; /* UINT64_MAX: unlimited */
    uint64_t data_limit;
    uint64_t lock_limit;
};

struct ring_range {
    uint64_t address;
    uint64_t size;
};

struct ring_code {
    uint64_t unloaded_start; /* 0: modules were loaded, none of them above `end` */
    uint64_t end;
};

struct ring_pool {
    uint64_t action; /* a trace_pool_action */
    uint64_t pool;
    uint64_t address;
    uint64_t size;
    char name[256];
};

struct ring_thread {
    uint64_t action, handle, token, flags; /* as in TRACE_THREAD_INFO */
    uint64_t argument; /* of a thread that is being created; for scans, and not for the trace */
    char name[TRACE_THREAD_NAME_BYTES];
};

enum ring_resource_kind {
    RING_RESOURCE_FILE,    /* id: the descriptor of a file that may be new */
    RING_RESOURCE_SEGMENT, /* id: from shmget */
    RING_RESOURCE_LOCK,    /* id: the address; size */
    RING_RESOURCE_LOCK_ALL,
};

struct ring_resource {
    uint64_t kind, id, size;
};

static inline uint64_t ring_word(enum ring_tag tag, uint64_t argument)
{
    return argument << RING_TAG_BITS | tag;
}

/* Both sizes have 16 bits. The alignment keeps its place. */
static inline uint64_t ring_short_word(uint32_t stack_id, uint64_t size,
                                       uint64_t usable_and_alignment)
{
    return (uint64_t)stack_id << 32 | size << 16 | usable_and_alignment;
}

#endif
