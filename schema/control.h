/* Requests that other commands make of a running recorder.
 *
 * The recorder listens on an abstract SOCK_SEQPACKET socket named after its session. The session's
 * name is in the trace's header, and in the name of each ring that a traced process has mapped:
 * /proc/PID/maps shows CONTROL_RING_PATH followed by it. A connection carries one request and one
 * reply. The recorder serves its own user and root.
 */
#ifndef SCHEMA_CONTROL_H
#define SCHEMA_CONTROL_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "schema/cgroup.h"
#include "schema/trace_format.h"

#define CONTROL_NAME_PREFIX "fragtrace-"
#define CONTROL_RING_PATH "/memfd:" CONTROL_NAME_PREFIX

enum {
    CONTROL_VERSION = 1,
    CONTROL_LABEL_BYTES = 1024,
    CONTROL_POOL_NAME_BYTES = 64,
    CONTROL_MAX_POOLS = 64,
    CONTROL_MAX_PIDS = 1024,
};

enum control_kind {
    /* Answered once every event issued so far is in the file. If no traced process is left, the
     * trace is finished first; the recorder may then close the connection without a reply. */
    CONTROL_FLUSH = 1,
    CONTROL_MARK = 2,           /* answered once the snapshot of `pid` is taken */
    CONTROL_COUNTERS = 3,       /* answered with the counters of `pid` */
    CONTROL_MARK_TREE = 4,      /* like CONTROL_MARK, for every process of the recording */
    CONTROL_TREE = 5,           /* answered with the totals, and the processes after `pid` */
    CONTROL_FIRST_PRIVATE = 64, /* from here on: between the shim and the recorder */
};

enum control_status {
    CONTROL_OK = 0,
    CONTROL_DENIED = 1,
    CONTROL_NOT_TRACED = 2,
    CONTROL_BAD_REQUEST = 3, /* another version, an unknown kind or a wrong size */
};

struct control_request {
    uint32_t version;
    uint32_t kind;
    uint32_t pid;
    char label[CONTROL_LABEL_BYTES]; /* NUL-terminated */
};

struct control_pool {
    char name[CONTROL_POOL_NAME_BYTES]; /* NUL-terminated */
    uint64_t capacity_bytes, used_bytes, segments, fresh, reused;
};

/* Sizes describe the program alone. */
struct control_counters {
    uint64_t time_ns;
    uint64_t virtual_bytes, reserved_bytes, private_bytes, resident_bytes;
    uint64_t live_usable_bytes, live_blocks;
    uint64_t allocations, allocated_bytes; /* since the image began */
    uint64_t mappings;                     /* lines of its map now */
    uint64_t segments_mapped;              /* mmap calls since the image began */
    uint64_t largest_free_bytes;
    uint64_t pool_count; /* may exceed CONTROL_MAX_POOLS; the rest are not listed */
    struct control_pool pools[CONTROL_MAX_POOLS];
    uint64_t sample_rate; /* of --sample, under which figures about blocks are estimates; else 0 */
};

/* UINT64_MAX is a figure that is unknown. */
struct control_tree {
    uint64_t time_ns;
    uint64_t pss_bytes; /* at the last sample, the tracer's share included */
    uint32_t root_pid;  /* 0 once the command has ended */
    uint32_t has_cgroup;
    uint32_t count;                  /* if it is CONTROL_MAX_PIDS, more may follow the last */
    uint32_t pids[CONTROL_MAX_PIDS]; /* rising */
    uint64_t cgroup[CGROUP_FIGURES];
};

struct control_reply {
    uint32_t status;
    uint32_t reserved;
    union { /* zero except for CONTROL_COUNTERS and CONTROL_TREE */
        struct control_counters counters;
        struct control_tree tree;
    };
};

/* Fills `address` for a session and returns its length. */
static inline socklen_t control_address(struct sockaddr_un *address, const char *session)
{
    size_t prefix = sizeof CONTROL_NAME_PREFIX - 1;
    size_t length = strnlen(session, TRACE_SESSION_BYTES);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, CONTROL_NAME_PREFIX, prefix);
    memcpy(address->sun_path + 1 + prefix, session, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + prefix + length);
}

#endif
