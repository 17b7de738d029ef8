/* A conservative pointer scan: which live blocks are lost, and what holds the others.
 *
 * A pointer is any aligned word that gives an address inside a block. The roots are the threads'
 * registers, the used parts of their stacks, and all other memory that is neither the allocator's
 * nor the tracer's. Where it cannot be sure, the scan calls a block reachable.
 * Cost: time is linear in the memory read; each block takes about 40 bytes.
 * Threads: a scan touches only its input, so it may run on any thread.
 */
#ifndef COMMON_SCAN_SCAN_H
#define COMMON_SCAN_SCAN_H

#include "common/system/memory.h"
#include "common/system/regions.h"
#include "common/system/registers.h"
#include "common/trace/writer.h"

enum { SCAN_MAX_SLACK_BYTES = (1 << 30) - 1 };

struct scan_block {
    uint64_t address, size_bytes;
    uint32_t stack;
    uint32_t slack_bytes : 30;
    bool inherited : 1; /* across fork: the parent answers for it, so it is never called lost */
    bool resizing : 1;  /* the allocator may have released it already */
};

/* A thread inside realloc, whose new block is not among the blocks yet. */
struct scan_resize {
    pid_t thread;
    uint64_t usable_bytes; /* of the old block */
};

/* A pointer that is kept for the process outside its own memory and registers. */
struct scan_pointer {
    uint64_t word;
    enum trace_holder_kind kind;
    const char *holder; /* static */
};

/* What a runtime's own rules have found out about the blocks. All zero is nothing. */
struct scan_names {
    const uint32_t *paths;       /* by block: the number of a path that holds it, or 0 */
    const uint8_t *header_bytes; /* by block: a pointer into these first bytes is no reference */
    /* Sets a group's kind, holder and named path. */
    void (*describe)(const void *context, uint32_t path, struct trace_scan_group *group,
                     GStringChunk *texts);
    const void *context;
};

/* Where the C library keeps what belongs to a thread. */
struct scan_threading {
    struct span (*locals)(uint64_t thread_pointer, uint64_t local_bytes);
    /* The part of an ended thread's stack that is still in use; all of it, if that is not known. */
    struct span (*descriptor_in)(struct memory *memory, struct span stack, uint64_t local_bytes);
};

/* One instant of a process. The caller owns all of it. */
struct scan_input {
    struct memory *memory; /* a copy or a core, with at least the scan_ranges() */
    const struct map *map;
    const struct scan_threading *threading;
    GArray *threads;  /* struct thread_registers */
    GArray *blocks;   /* struct scan_block, lowest first */
    GArray *excluded; /* struct span: the allocator's memory and the tracer's */
    GArray *stacks;   /* struct span: mappings that are known to be one stack each; or NULL */
    GArray *resizes;  /* struct scan_resize; or NULL */
    GArray *pointers; /* struct scan_pointer; or NULL */
    GArray *modules;  /* from scan_modules_open() */
    struct scan_names names;
};

/* A new array of struct span: the regions that may hold a pointer. */
GArray *scan_ranges(const struct map *map);

/* Opens the files that name a process's globals, which must be done while it lives. Given no
 * `proc`, it goes by their paths. Unreferencing the array closes them. */
GArray *scan_modules_open(const struct map *map, const struct proc *proc);

/* A new array of struct scan_pointer: the data of a process's epoll entries and timers. */
GArray *scan_kernel_pointers(const struct proc *proc);

struct scan_result {
    GArray *groups;      /* struct trace_scan_group */
    GArray *lost[2];     /* addresses, lowest first: of lost blocks, and of indirect ones */
    GStringChunk *names; /* of the holders */
};

struct scan_result *scan_run(const struct scan_input *input);
void scan_result_free(struct scan_result *result);

/* Writes it for a snapshot that is in the trace already. `cost` is what the caller measured. */
void scan_write(const struct scan_result *result, struct writer *writer, uint32_t snapshot,
                struct trace_scan_cost cost);

#endif
