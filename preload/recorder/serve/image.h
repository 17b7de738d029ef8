/* One process image being recorded: who it is, and its parts. */
#ifndef PRELOAD_RECORDER_SERVE_IMAGE_H
#define PRELOAD_RECORDER_SERVE_IMAGE_H

#include "preload/recorder/serve/counters.h"
#include "preload/recorder/serve/live_heap.h"
#include "preload/recorder/serve/missed_frees.h"
#include "preload/recorder/serve/monitor.h"
#include "preload/recorder/serve/recording.h"
#include "preload/recorder/serve/rings.h"
#include "preload/recorder/snapshot/description.h"

/* What is known so far of how an image ends. */
struct fate {
    char *exec_path; /* while an exec is under way */
    int exit_status; /* -1 until it has asked to exit */
    uint32_t lost_children;
    bool incomplete;
};

struct image {
    struct recording *recording;
    struct tree_process *process; /* the tree's */
    uint32_t number;
    pid_t pid;
    uint64_t key, joined_ns;
    struct trace_process *description;
    struct proc proc;
    struct code_space code;
    struct rings rings;
    struct counters counters;
    struct monitor monitor;
    struct survey_notes survey_notes;
    struct fate fate;
    struct missed_frees missed_frees;
    struct live_heap *heap; /* NULL without --holders */
    bool scan_refused;      /* and a note says why */
};

/* What a child starts with. */
struct inheritance {
    uint64_t key, serial, time_ns;
    uint32_t fork; /* 0 past the trace's limit */
    struct trace_process *description;
    struct code_map *code;
    struct counters counters;
    struct live_heap *heap;
    bool given_up; /* a child of that parent failed to join, perhaps this one */
};

/* Creates the image's file and writes TRACE_PROCESS. `inheritance` is NULL after exec. Returns NULL
 * if its rings cannot be made, or the trace can hold no more processes. */
struct image *image_new(struct recording *recording, pid_t pid, pid_t proc_number, uint32_t parent,
                        const struct join_request *request, const struct inheritance *inheritance);

/* writer_put for a record of this image, at the present time. */
uint32_t image_put(const struct image *image, struct trace_record *record);

/* Writes TRACE_FORK. */
struct inheritance *image_fork(struct image *image, uint64_t serial);
void inheritance_free(void *inheritance);

/* Writes TRACE_PROCESS_END and moves the image to the recording's `departing`. */
void image_end(struct image *image, enum trace_ended_by how, int status);

/* Lets the process run on untraced, and frees the image. `message` may be NULL. */
void image_dismiss(struct image *image, const char *message);

#endif
