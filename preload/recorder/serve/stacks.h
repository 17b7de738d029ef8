/* Interns call stacks as paths in one tree for the whole recording, outermost frame at the root.
 *
 * A ring sends each stack as a change to its last one, so only the new frames are looked up. A
 * node's place in the table comes from a hash of its whole path rather than from its parent's
 * number, so the lookups for one stack do not wait for each other. Matches are checked in full.
 */
#ifndef PRELOAD_RECORDER_SERVE_STACKS_H
#define PRELOAD_RECORDER_SERVE_STACKS_H

#include "preload/recorder/binaries/module.h"
#include "preload/recorder/binaries/perf_map.h"
#include "preload/recorder/serve/script_stacks.h"

/* The code of one process image. */
struct code_space {
    struct code_map *map;
    uint32_t process;
    struct perf_map *generated; /* names its frames that are in no module */
};

/* The current stack of one ring. Zeroed, it is the empty stack. */
struct stack_path {
    uint32_t depth;
    uint32_t stack; /* its number in the trace */
    struct path_step {
        uint32_t frame, node, hash;
    } steps[TRACE_MAX_STACK_DEPTH + 1]; /* the root first */
};

struct stacks;

struct stacks *stacks_new(struct writer *writer);
void stacks_free(struct stacks *stacks);

struct script_stacks *stacks_of_scripts(const struct stacks *stacks);

/* Keeps `kept` frames of the path and adds the return addresses, writing any definitions that are
 * new. Returns false if the counts are impossible. */
bool stacks_move(struct stacks *stacks, struct stack_path *path, struct code_space *space,
                 size_t kept, const uint64_t *addresses, size_t count);

/* The number of the stack that has only this return address. */
uint32_t stacks_of_one_frame(struct stacks *stacks, struct code_space *space, uint64_t address);

#endif
