/* The live figures behind `fragtrace top`. */
#ifndef PRELOAD_RECORDER_COUNTERS_H
#define PRELOAD_RECORDER_COUNTERS_H

#include "preload/recorder/image.h"

/* `counters` starts zeroed. */
void counters_read(struct image *image, struct control_counters *counters);

#endif
