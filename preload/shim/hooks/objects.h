/* Records the small objects of CPython's allocator, pymalloc, as blocks. It wraps the allocator
 * through Python's own interface, so objects lie where they would untraced. */
#ifndef PRELOAD_SHIM_HOOKS_OBJECTS_H
#define PRELOAD_SHIM_HOOKS_OBJECTS_H

/* For start-up, if the interpreter that was found is CPython. */
void objects_watch(void);

#endif
