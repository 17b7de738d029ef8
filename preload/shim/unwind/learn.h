/* Learns the unwind rule for one return address from libunwind. */
#ifndef PRELOAD_SHIM_UNWIND_LEARN_H
#define PRELOAD_SHIM_UNWIND_LEARN_H

#include <dlfcn.h>

#include "preload/shim/unwind/rules.h"

enum lesson {
    LEARNED,
    LEARNED_OUTERMOST, /* the frame has no caller, or one that cannot be found */
    LEARNED_NOTHING,   /* the module has no unwind information for this address */
};

/* Called once, between patch_begin and patch_end. */
void learn_prepare(void);

/* The caller holds the process lock. Uses little of the caller's stack, and keeps errno. */
enum lesson learn_rule(uintptr_t ip, const struct dl_find_object *module, struct full_rule *rule);

#endif
