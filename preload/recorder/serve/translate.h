/* Turns a ring's records (wire/records.h) into the trace's, and acts on its requests. */
#ifndef PRELOAD_RECORDER_SERVE_TRANSLATE_H
#define PRELOAD_RECORDER_SERVE_TRANSLATE_H

#include "preload/recorder/serve/image.h"

/* Acts on the reader's records up to its next stamp. One that makes no sense marks the image
 * damaged. */
void translate_run(struct image *image, struct ring_reader *reader);

#endif
