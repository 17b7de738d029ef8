/* Installs the hooks that are not plain exports. Each function is called once, at start-up; those
 * that redirect need patch_begin first, and return false where the kernel refused. */
#ifndef PRELOAD_SHIM_HOOKS_HOOKS_H
#define PRELOAD_SHIM_HOOKS_HOOKS_H

#include "preload/shim/elf/patch.h"

/* libc's stubs for exec and _exit, which system(), posix_spawn() and exit() call directly. The
 * paths, which must last, are of the shims that new programs are to load. */
bool lifecycle_redirect(const char *shim32, const char *shim64);

/* libc's stubs for shmat and shmdt, and for mlock and its like. */
bool system_v_redirect(void);
bool locking_redirect(void);

/* libc's own malloc family, to which RTLD_DEEPBIND binds. */
void libc_blocks_redirect(void);

/* libc's functions that create, name, join and detach threads. */
void threads_redirect(void);

/* The exit of a Go program that uses cgo. */
void go_exit_redirect(void);

/* libc's functions that create files and System V segments. */
void resources_redirect(void);

/* C++'s operators new and delete. */
void operators_redirect(void);

/* The allocator's own entry points, such as mallocx. */
void extensions_redirect(void);

/* For linked.c: the hooks of the last two, and those for an allocator's own mmap and its like. */
extern const struct binding_list operator_hooks, extension_hooks, mapping_hooks;

/* Gives those hooks mi_heap_visit_blocks and mi_is_in_heap_region, or NULL. */
void extensions_use(void *heap_visitor, void *heap_test);

#endif
