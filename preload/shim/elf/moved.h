/* Functions that moved into libc in glibc 2.34, from libpthread, libdl and librt.
 *
 * Importing one would tie the shim to a new glibc, or load its old library into programs that lack
 * it. So moved.c defines, for the shim alone, those that it calls. Each forwards to the real one,
 * and fails where the program has none.
 */
#ifndef PRELOAD_SHIM_ELF_MOVED_H
#define PRELOAD_SHIM_ELF_MOVED_H

/* Called once, after dynamic_prepare. */
void moved_prepare(void);

#endif
