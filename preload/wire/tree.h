/* The installed files, relative to lib/. */
#ifndef PRELOAD_WIRE_TREE_H
#define PRELOAD_WIRE_TREE_H

#include <stdbool.h>
#include <string.h>

#define SHIM_STEM "libfragtrace"
#define RECORDER_FILE "fragtrace-recorder"
#define SHIM64_PATH SHIM_STEM ".so"
#define SHIM32_PATH "fragtrace/" SHIM_STEM "32.so"
#define RECORDER_PATH "fragtrace/" RECORDER_FILE

/* The loader splits LD_PRELOAD at spaces and colons, and expands names that start with $. */
static inline bool preloadable(const char *path)
{
    return strpbrk(path, " :$") == NULL;
}

#endif
