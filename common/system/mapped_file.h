/* The file behind a region of a running process, also in another root or once it is deleted. */
#ifndef COMMON_SYSTEM_MAPPED_FILE_H
#define COMMON_SYSTEM_MAPPED_FILE_H

#include "common/system/proc.h"
#include "common/system/regions.h"

#define DELETED_SUFFIX " (deleted)" /* of a path in the map */

/* A new descriptor for reading, or -1. */
int region_open_file(const struct proc *proc, const struct region *region);

#endif
