/* The test mode that FRAGTRACE_VERIFY_STACKS turns on: every stack is compared with the one that
 * libgcc's unwinder finds, which shares no code or cache with ours. The recorder reports the counts
 * in a note. */
#ifndef PRELOAD_SHIM_UNWIND_VERIFY_H
#define PRELOAD_SHIM_UNWIND_VERIFY_H

#include "preload/shim/unwind/walk.h"
#include "preload/wire/layout.h"

extern bool verifying_stacks;

/* For start-up. Turns the mode on, if libgcc_s is loaded. */
void verify_prepare(void);

/* `ips` has the stack's return addresses, outermost first. */
void verify_stack(const uintptr_t *ips, uint32_t depth, const struct caller *caller,
                  struct image_page *image);

#endif
