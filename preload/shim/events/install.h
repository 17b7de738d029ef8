/* Where the shim's companions are, worked out from the path that it was loaded by. */
#ifndef PRELOAD_SHIM_EVENTS_INSTALL_H
#define PRELOAD_SHIM_EVENTS_INSTALL_H

#include "preload/wire/tree.h"

/* Called once, before the program can change its working folder. */
void install_locate(const char *shim_path);

const char *install_recorder(void);

/* The shim for programs with pointers of this size. It may not exist. */
const char *install_shim(unsigned pointer_bytes);

#endif
