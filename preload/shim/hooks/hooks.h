/* Installs the hooks that are not plain exports. Each function is called once, at start-up; those
 * that redirect need patch_begin first, and return false where the kernel refused. */
#ifndef PRELOAD_SHIM_HOOKS_HOOKS_H
#define PRELOAD_SHIM_HOOKS_HOOKS_H

#include <stdbool.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Finds the mapping functions that the exported wrappers forward to. */
void segments_find(void);

/* libc's system-call stubs for mappings, which its malloc and pthread_create call directly. */
bool segments_redirect(void);

/* libc's stubs for exec and _exit, which system(), posix_spawn() and exit() call directly. */
bool lifecycle_redirect(void);

/* The malloc family of an allocator that was preloaded ahead of the shim. */
void blocks_redirect(void);

/* libc's own malloc family, to which RTLD_DEEPBIND binds. */
void libc_blocks_redirect(void);

/* C++'s operators new and delete. */
void operators_redirect(void);

/* The allocator's own entry points, such as mallocx. */
void extensions_redirect(void);

#endif
