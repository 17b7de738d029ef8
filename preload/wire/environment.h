/* Builds the environment of a program that is about to be executed, so that it is traced, or so
 * that it is not. Safe in a vfork child: it allocates nothing. */
#ifndef PRELOAD_WIRE_ENVIRONMENT_H
#define PRELOAD_WIRE_ENVIRONMENT_H

#include <stddef.h>

/* The entry that sets `name`, or NULL. `environment` may be NULL. */
char **environment_find(char *const *environment, const char *name);

/* The size of the buffer that environment_build needs. */
size_t environment_bytes(char *const *environment, const char *shim);

/* Copies `environment` into `buffer`, with `shim` first in LD_PRELOAD in place of any other of our
 * shims, with the assignment `session`, and without FRAGTRACE_OUTPUT. The user's own preloads are
 * kept. With a NULL `shim` it only removes. */
char **environment_build(void *buffer, char *const *environment, const char *shim,
                         const char *session);

#endif
