/* The notes that say what the recording of an image lacks, and what would supply it. */
#ifndef PRELOAD_RECORDER_SERVE_IMAGE_NOTES_H
#define PRELOAD_RECORDER_SERVE_IMAGE_NOTES_H

#include "preload/recorder/serve/image.h"

void image_note_start(struct image *image, const struct join_request *request,
                      bool approximate_fork);

/* Also marks the image as incomplete if its process gave up on the recorder. */
void image_note_end(struct image *image);

#endif
