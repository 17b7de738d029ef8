/* Works out the unwind rule for one return address from the module's own tables. */
#ifndef PRELOAD_SHIM_UNWIND_LEARN_H
#define PRELOAD_SHIM_UNWIND_LEARN_H

#include "preload/shim/unwind/rules.h"

enum learn_result {
    LEARNED,
    LEARNED_OUTERMOST, /* the frame has no caller */
    LEARNED_TOO_HARD,  /* finding its caller takes a register that is not followed */
    LEARNED_NOTHING,   /* the module has no unwind information for this address */
};

/* Keeps no state, and needs about 1 KiB of stack. */
enum learn_result learn_rule(uintptr_t ip, const struct loaded_module *module,
                             struct full_rule *rule);

#endif
