/* Groups the blocks that a walk found, which have no stacks: by size, and by C++ type where a block
 * starts with a pointer to a vtable. A type's name is read only from a module's own constants. */
#ifndef PRELOAD_RECORDER_HEAPS_BLOCK_CLASSES_H
#define PRELOAD_RECORDER_HEAPS_BLOCK_CLASSES_H

#include "preload/recorder/heaps/heap_capture.h"

/* Writes a TRACE_BLOCK_CLASS for each group of a walked capture. Types are read now, so unless
 * there is a copy, a block that the process has since reused may get the wrong one. A core's
 * modules are opened by their paths, and used only if they start as it says. `snapshot` is 0 for
 * the walk that `attach` begins with. */
void block_classes_write(const struct heap_capture *capture, uint32_t snapshot,
                         struct writer *writer);

#endif
