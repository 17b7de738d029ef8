/* The paths from Python's holders to their objects, as a tree. A path is a number from 1. */
#ifndef PRELOAD_RECORDER_HEAPS_PYTHON_PATHS_H
#define PRELOAD_RECORDER_HEAPS_PYTHON_PATHS_H

#include "common/scan/scan.h"

struct python_paths;

struct python_paths *python_paths_new(void);
void python_paths_free(struct python_paths *paths);

/* Texts are borrowed, and compared by address. */
uint32_t python_path_start(struct python_paths *paths, enum trace_holder_kind kind,
                           const char *holder);

/* One step further, to an object of `type`. `attribute` is the name that it has in the object at
 * the end of `from`, or NULL. The middle of a long path is left out. */
uint32_t python_path_extend(struct python_paths *paths, uint32_t from, const char *attribute,
                            const char *type);

/* The step to a block that is no object, such as a list's array; and back from it. */
uint32_t python_path_to_data(struct python_paths *paths, uint32_t from);
uint32_t python_path_owner(const struct python_paths *paths, uint32_t path);

/* A scan_names.describe, whose context is the paths. */
void python_path_describe(const void *paths, uint32_t path, struct trace_scan_group *group,
                          GStringChunk *texts);

#endif
