/* What `fragtrace attach` and an injected shim share. The injector reads and writes it in the
 * process's memory. Both sides are 64-bit.
 *
 * The injected shim's constructor only prepares. Code is changed by the injector, while every
 * thread is stopped, so that its death cannot let one run into half a jump. The shim then rebinds
 * symbols and joins, in `enter`. Every change is listed here, and the injector undoes them all.
 */
#ifndef PRELOAD_WIRE_ATTACH_H
#define PRELOAD_WIRE_ATTACH_H

#include "preload/wire/join.h"

#define ATTACH_SYMBOL "fragtrace_attach_state"

/* Starts the paths of injected libraries. It tells the shim how it was loaded, and keeps the loader
 * from taking a name such as /proc/self/fd/7 for one that the program uses later. */
#define ATTACH_PATH_PREFIX "/././."

enum {
    ATTACH_VERSION = 2,
    MAX_SHARED_ENTRIES = 9,
    MAX_CODE_PATCHES = 32 + MAX_SHARED_ENTRIES + MAX_LINKED_ENTRIES,
    MAX_WORD_PATCHES = 1 << 15,
};

struct code_patch {
    uint64_t address, size;
    uint8_t before[CPU_MAX_JUMP_BYTES], after[CPU_MAX_JUMP_BYTES];
};

struct word_patch {
    uint64_t address, before, after;
};

/* A standard function of a shared allocator. The shim gives the first two, or zeros. */
struct shared_entry {
    uint64_t function, bytes;
    uint64_t address; /* of the jump */
    struct moved_code moved;
};

enum entries_state { ENTRIES_NONE, ENTRIES_LISTED, ENTRIES_PLANNED, ENTRIES_PATCHED };

struct attach_state {
    uint32_t version;  /* ATTACH_VERSION; 0 in a shim that was not injected */
    uint32_t walkable; /* all its blocks are glibc's */
    uint64_t enter;    /* bool enter(uint32_t flags): joins `session`, with further process flags */
    /* The injector calls void link(void), which adds to the changes of code and then zeroes `link`.
     * First it plans the entries that are listed, and stores a struct linked_plan at `plan`, unless
     * that is 0 because the executable can have no allocator. */
    uint64_t plan, link;
    struct shared_entry entries[MAX_SHARED_ENTRIES];
    uint32_t entries_state;
    uint64_t image, recording; /* a pointer and a bool: zeroing both closes the gate */

    /* From a thread pointer: a pointer to the thread's ring, which must be zeroed before `enter`,
     * and two bytes that are 0 unless the thread is using a ring. */
    int64_t channel_offset, busy_offsets[2];

    uint64_t words; /* struct word_patch, oldest first; the injector empties the list */
    uint32_t word_count, code_count;
    struct code_patch code[MAX_CODE_PATCHES];
    char session[TRACE_SESSION_BYTES + 1]; /* stored by the injector; "" once it has detached */
};

#endif
