/* Traces an allocator that is linked into the executable, by the plan of wire/linked.h. */
#ifndef PRELOAD_SHIM_HOOKS_LINKED_H
#define PRELOAD_SHIM_HOOKS_LINKED_H

#include "preload/wire/join.h"

/* The recorder's, once it has been asked; else zeros. */
extern struct linked_plan linked_plan;

/* Whether the executable is worth the recorder's look. It costs a pass over its imports. */
bool linked_is_possible(void);

/* Carries out the plan, and makes `description` say what came of it. Needs patch_begin. Takes no
 * lock of the program's and never allocates. */
void linked_redirect(struct join_request *description);

/* Whether the allocator's entry points reach that code. */
bool linked_covers(uintptr_t address);

/* What an entry's jump leads to, and what its hook calls. */
struct trampoline {
    _Alignas(16) uint8_t to_hook[CPU_FAR_JUMP_BYTES];
    _Alignas(16) uint8_t original[CPU_MOVED_CODE_BYTES];
};

/* `place` is in the shim's own executable pages. `moved_bias` is what the addresses that `moved`
 * was made from lack of the real ones. */
bool trampoline_write(struct trampoline *place, void *hook, const struct moved_code *moved,
                      uintptr_t moved_bias);

#endif
