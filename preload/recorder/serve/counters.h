/* The live figures behind `fragtrace top`. */
#ifndef PRELOAD_RECORDER_SERVE_COUNTERS_H
#define PRELOAD_RECORDER_SERVE_COUNTERS_H

#include "preload/recorder/serve/image.h"

/* `counters` starts zeroed. */
void counters_read(struct image *image, struct control_counters *counters);

#endif
