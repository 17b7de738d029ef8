/* Records the small objects of CPython's allocator, pymalloc, as blocks: all of them, or a random
 * sample. It wraps the allocator's functions, so objects lie where they would untraced, and it
 * never reads or writes pymalloc's own memory. */
#ifndef PRELOAD_SHIM_HOOKS_OBJECTS_H
#define PRELOAD_SHIM_HOOKS_OBJECTS_H

#include <stdbool.h>
#include <stdint.h>

#include "preload/wire/compiler.h"

/* Whether the thread's mapping call, if it makes one now, is for one of pymalloc's arenas. */
extern THREAD_LOCAL bool objects_mapping_arena;

/* The rest is only for an interpreter that is CPython. `rate` is a power of two: one object in so
 * many is recorded. */

/* For start-up, before Python has made any object. */
void objects_watch(uint32_t rate);

/* For an injected shim. The first may take Python's locks. The second takes none, and needs every
 * other thread to be stopped; its changes go into the journal. */
void objects_prepare_attach(void);
void objects_attach(uint32_t rate);

#endif
