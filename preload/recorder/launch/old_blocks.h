/* Writes what a process's heap held when it was attached to. */
#ifndef PRELOAD_RECORDER_LAUNCH_OLD_BLOCKS_H
#define PRELOAD_RECORDER_LAUNCH_OLD_BLOCKS_H

#include "preload/recorder/inject/hooks.h"
#include "preload/recorder/serve/image.h"

/* It must come before the image's first event. If the blocks are unknown, a note says why. */
void old_blocks_write(struct image *image, const struct attachment *attachment);

#endif
