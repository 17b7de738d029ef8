/* Keeps libunwind from touching the program while the shim is using it.
 *
 * Left alone it opens a pipe, allocates from the program's heap, maps memory, changes errno and
 * takes locks that a fork could leave held. Its imports are rebound to stand-ins that do none of
 * that inside sandbox_run, and behave as usual outside it, in case the program uses libunwind too.
 */
#ifndef PRELOAD_SHIM_UNWIND_SANDBOX_H
#define PRELOAD_SHIM_UNWIND_SANDBOX_H

/* `function` is any function of the library. Called once, between patch_begin and patch_end. */
void sandbox_libunwind(void *function);

/* Calls `function(argument)` on another stack. One thread at a time, with signals blocked. */
void sandbox_run(void (*function)(void *), void *argument);

#endif
