/* When a blocking call on one of a stopped thread's descriptors would end, if left alone. */
#ifndef PRELOAD_RECORDER_STOP_DESCRIPTOR_H
#define PRELOAD_RECORDER_STOP_DESCRIPTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct descriptor {
    mode_t type;          /* S_IFSOCK or the like; 0 if it is closed, or never blocks */
    bool is_stream;       /* a socket that keeps no boundaries */
    bool passes_rights;   /* a socket that may carry descriptors */
    uint64_t least_bytes; /* that a read waits for; UINT64_MAX for all that it asks */
    int64_t timeout_us;   /* 0 if there is none */
};

/* A socket's or terminal's settings count as the defaults where pidfd_getfd is missing, before
 * Linux 5.6, or is forbidden. `pid` is the process's. */
struct descriptor descriptor_of(pid_t pid, pid_t id, int number, bool sending);

/* Forgets the socket's pending error. */
void descriptor_clear_error(pid_t pid, int number);

#endif
