/* What the planner and the replayer exchange. Both come from one build, so nothing is versioned.
 *
 * The replayer takes the numbers of enum replay_argument on its command line, the script as its
 * standard input, and the allocator to measure in LD_PRELOAD. It writes one replay_result to
 * REPLAY_RESULT_FD and exits with a replay_status.
 *
 * A script is a script_header and then steps: a script_step byte and its varint fields
 * (schema/trace_codec.h). A slot stands for one live block and a worker for one live thread; both
 * are small numbers that are used again. Worker 0 is the main thread, and runs first. */
#ifndef ANALYZER_WHATIF_SCRIPT_H
#define ANALYZER_WHATIF_SCRIPT_H

#include <stdint.h>

/* Smaller blocks are written to as they are allocated. For the others, STEP_TOUCH says where. */
enum { SCRIPT_LARGE_BYTES = 16 << 10 };

struct script_header {
    uint64_t slots;
    uint64_t workers;
};

enum script_step {
    STEP_MALLOC,  /* slot, size */
    STEP_CALLOC,  /* slot, size */
    STEP_ALIGNED, /* slot, size, log2 of the alignment */
    STEP_REALLOC, /* slot, size */
    STEP_FREE,    /* slot */
    STEP_TOUCH,   /* slot, offset, bytes */
    STEP_TRIM,    /* the program called malloc_trim */
    STEP_SWITCH,  /* worker: takes the next steps, starting first if it is not running */
    STEP_EXIT,    /* worker: another than the current one */
    STEP_FORK,    /* the rest happens in a child, where only the current worker exists */
    STEP_TIME,    /* milliseconds that passed since the last such step */

    STEP_CHOSEN = 0x80, /* added to a step that allocates for the site to isolate */
};

enum { REPLAY_RESULT_FD = 3 };

enum replay_argument {
    REPLAY_ARGUMENT_FLAGS = 1,
    REPLAY_ARGUMENT_IDLE_MS,
    REPLAY_ARGUMENT_MAX_RESIDENT_BYTES,
    REPLAY_ARGUMENT_COUNT,
};

enum replay_flags {
    REPLAY_TRIM = 1,      /* call malloc_trim(0) before measuring */
    REPLAY_ISOLATE = 2,   /* serve STEP_CHOSEN from a heap apart */
    REPLAY_REAL_TIME = 4, /* wait as STEP_TIME says */
};

enum replay_status {
    REPLAY_DONE = 0,
    REPLAY_BROKEN = 70,        /* standard error says why */
    REPLAY_NOT_PRELOADED = 71, /* LD_PRELOAD is set, but malloc is still libc's */
    REPLAY_OVER_LIMIT = 72,
    REPLAY_ALLOCATION_FAILED = 73,
};

/* The memory of the allocator and of the heap apart, without the replayer's own. */
struct replay_result {
    uint64_t resident_bytes;
    uint64_t virtual_bytes;
    uint64_t by_own_names; /* 1 if the library does not replace malloc, so mi_malloc was called */
};

#endif
