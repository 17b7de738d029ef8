/* The shim's state for the process and for each thread, and the one process-wide lock.
 *
 * The lock guards the shared ring, the list of threads' rings, the module table and the learning of
 * unwind rules. The common malloc and free never take it. Its holder has every signal blocked and
 * calls nothing that could wait for another of the program's locks, so it cannot deadlock with the
 * allocator, the loader or a signal handler. It is not held across fork.
 */
#ifndef PRELOAD_SHIM_EVENTS_STATE_H
#define PRELOAD_SHIM_EVENTS_STATE_H

#include "preload/wire/compiler.h"
#include "preload/wire/layout.h"

/* Reasons to do more after an event than return. Each fork under way adds DETOUR_FORK. */
enum { DETOUR_VERIFY = 1, DETOUR_FORK = 2 };

/* The kernel zeroes this page in a forked child, however the fork was made. */
struct process_state {
    alignas(CPU_MAX_PAGE_BYTES) struct image_page *_Atomic image; /* NULL: not recording now */
    atomic_bool settled; /* this process has joined the recording, or never will */
    bool locks_future;   /* mlockall has had MCL_FUTURE, which a child does not inherit */
    _Atomic uint32_t detours;
    atomic_int marking; /* how many threads wait for a mark */
    alignas(CACHE_LINE_BYTES) _Atomic uint32_t lock;
};

/* Kept small: it is carved out of every thread's stack. */
struct thread_local_state {
    struct channel *channel; /* the thread's own ring, once it has one */
    uintptr_t last_block;    /* the last block recorded, disguised; see hooks/blocks.h */
    void *releasing;         /* the block whose release is being forwarded */
    uint64_t saved_signals;
    uint32_t random;      /* see hooks/sampled.h */
    uint8_t in_allocator; /* depth of calls forwarded to the allocator */
    uint8_t lock_depth;
    bool writing;  /* its own ring is in use: a signal handler must take the shared one */
    bool ringless; /* it is exiting, or no ring could be mapped */
    bool mapping_recorded;
    uint8_t refusal; /* the errno of its last call for more memory; 0 if that succeeded */
};

extern struct process_state process;
extern THREAD_LOCAL struct thread_local_state self;

/* The fences keep ring accesses between the two stores, as a signal handler sees them. */
ALWAYS_INLINE void set_writing(bool writing)
{
    atomic_signal_fence(memory_order_seq_cst);
    self.writing = writing;
    atomic_signal_fence(memory_order_seq_cst);
}

/* Recursive. */
void process_lock(void);
void process_unlock(void);

/* The same around a change to the address space and its record, which also tells a snapshot that
 * its map may be out of step. `image` may be NULL. */
void mapping_begin(struct image_page *image);
void mapping_end(struct image_page *image);

#endif
