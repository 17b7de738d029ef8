/* The threads of one process image, from TRACE_THREAD_INFO and from whoever else records events. */
#ifndef COMMON_MODEL_THREADS_H
#define COMMON_MODEL_THREADS_H

#include "common/model/address_space.h"

struct thread_life {
    uint32_t id; /* 0 until it has started */
    uint32_t creator_stack;
    uint64_t handle;     /* 0 unless its start was seen */
    uint64_t segment_id; /* of the stack that libc mapped for it, or 0 */
    uint64_t started_ns, ended_ns;
    uint64_t released_ns; /* when libc got its stack back; this and `ended_ns` may be UNKNOWN */
    bool joined, detached;
    char name[TRACE_THREAD_NAME_BYTES];
};

struct thread_creation {
    uint64_t token;
    uint32_t stack;
    char name[TRACE_THREAD_NAME_BYTES]; /* a thread starts with its creator's */
};

struct threads {
    GPtrArray *all;        /* struct thread_life; those with an id of 0 never ran */
    GHashTable *by_id;     /* the latest with each id */
    GHashTable *by_handle; /* until its stack is released */
    GHashTable *creations; /* by token, until the thread starts */
    uint32_t last_id;      /* known to be in `by_id` */
};

void threads_init(struct threads *threads);
void threads_clear(struct threads *threads);

/* The thread of this id, which is added if it is new. */
struct thread_life *threads_get(struct threads *threads, uint32_t id, uint64_t time_ns);

/* Takes any record of the process. */
void threads_apply(struct threads *threads, const struct address_space *space,
                   const struct trace_record *record);

#endif
