/* One process image being recorded: its shared memory, and what is known about it. */
#ifndef PRELOAD_RECORDER_SERVE_IMAGE_H
#define PRELOAD_RECORDER_SERVE_IMAGE_H

#include "preload/recorder/observe/description.h"
#include "preload/recorder/serve/recording.h"
#include "preload/wire/consumer.h"

/* A ring as the recorder reads it. */
struct lane {
    struct ring_consumer ring;
    uint64_t *words; /* taken from the ring; those from `next` to `end` are still to be acted on */
    size_t next, end, capacity;
    uint64_t stamp;
    uint64_t taken_words;
    uint32_t tid;
    struct stack_path path;
};

/* Running totals, which a forked child carries on from. */
struct heap_counters {
    uint64_t allocations, allocated_bytes, usable_bytes, releases, mappings;
};

/* When to sample and take snapshots next; see sampling.h. */
struct schedule {
    uint64_t sample_ns, periodic_ns, periodic_interval_ns, rest_until_ns;
    uint64_t peak_bytes, resident_bytes; /* at the last peak snapshot, and the last look */
    unsigned periodic_count;
    bool has_snapshot, active;
    struct memory_totals last_sample;
    uint64_t written_ns;          /* when that was written */
    struct memory_totals tracer;  /* at the last snapshot, plus what was mapped since */
    uint64_t ring_resident_bytes; /* of those, at the last snapshot */
};

/* What a child starts with. */
struct inheritance {
    uint64_t key, serial, time_ns;
    uint32_t parent, fork;
    struct description *description;
    struct code_map *code;
    GTree *pools;
    uint64_t live_usable_bytes, live_blocks;
    bool given_up; /* a child of that parent failed to join, perhaps this one */
};

struct image {
    struct recording *recording;
    struct process *process;
    uint32_t number;
    pid_t pid;
    uint64_t key;
    struct description *description;
    struct proc proc;
    struct code_space code;

    int fd;
    struct ring_plan plan;
    struct image_page *page;
    uint64_t mapped_bytes; /* of the file */
    uint64_t clock;
    GPtrArray *lanes;
    GArray *tracer_spans;

    struct heap_counters counters;
    GTree *pools;
    uint64_t inherited_bytes, inherited_blocks;
    struct schedule schedule;
    uint32_t lost_children;
    char *exec_path; /* while an exec is under way */
    int exit_status; /* -1 until it has asked to exit */
    bool incomplete, damaged;
};

/* Creates the image's file and writes TRACE_PROCESS. `inheritance` is NULL after exec. Returns NULL
 * if there is no room for its rings. */
struct image *image_new(struct recording *recording, pid_t pid, pid_t proc_number, uint32_t parent,
                        const struct join_request *request, const struct inheritance *inheritance);

/* Returns false, and marks the image damaged, if its page shows a stray write. A value read from
 * the page is believed only if this passes afterwards. */
bool image_check_page(struct image *image);

/* Maps the rings that the process has added. Returns false if its page makes no sense. */
bool image_open_lanes(struct image *image);

void image_add_tracer_span(struct image *image, uint64_t address, uint64_t size);

/* Writes TRACE_FORK. */
struct inheritance *image_fork(struct image *image, uint64_t serial);
void inheritance_free(void *inheritance);

uint64_t image_live_usable_bytes(const struct image *image);
uint64_t image_live_blocks(const struct image *image);

/* The first word of its command, for messages. */
const char *image_name(const struct image *image);

/* Writes TRACE_PROCESS_END and moves the image to the recording's `departing`. */
void image_end(struct image *image, enum trace_ended_by how, int status);

/* Lets the process run on untraced, and frees the image. `message` may be NULL. */
void image_dismiss(struct image *image, const char *message);

#endif
