/* What each snapshot reads beside the process's map: its title, its locked memory, the memory that
 * its descriptors hold, blank pages, how busy it has been and, at a mark, the total of the whole
 * tree. */
#ifndef PRELOAD_RECORDER_SERVE_SURVEY_H
#define PRELOAD_RECORDER_SERVE_SURVEY_H

#include "preload/recorder/snapshot/locked.h"
#include "preload/wire/records.h"

struct image;

/* What an image's surveys need to remember. Zeroed, it is empty. */
struct survey_notes {
    struct lock_calls locks;
    GHashTable *origins; /* as in memory_files.h; NULL until the first is noted */
    guint title_hash;    /* of the last one written */
};

/* Acts on RING_RESOURCE. Returns false if it makes no sense. */
bool survey_note(struct image *image, uint32_t stack, const struct ring_resource *resource);
void survey_notes_clear(struct survey_notes *notes);

/* These follow a reading (reading.h). Only survey_read is for its thread, and survey_write comes
 * before the snapshot is written. */
struct survey *survey_new(struct image *image, enum trace_snapshot_kind kind);
void survey_read(struct survey *survey, const struct snapshot *snapshot);
void survey_write(const struct survey *survey);
void survey_free(struct survey *survey);

#endif
