/* Samples the PSS of all recorded processes together, in which shared memory counts once.
 *
 * The kernel walks every page table to give it, so samples are read on a thread, and rest for many
 * times as long as the last one took: they use at most 2.5% of a core, and 0.25% while no process
 * changes. They also come more rarely as the recording grows old, unless `top` is asking. */
#ifndef PRELOAD_RECORDER_SERVE_TREE_SAMPLE_H
#define PRELOAD_RECORDER_SERVE_TREE_SAMPLE_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct recording;
struct tree_sample;

/* Zeroed, it is ready. */
struct tree_sampler {
    struct tree_sample *pending; /* what `thread` is reading */
    GThread *thread;
    uint64_t last_ns, cost_ns; /* when the last one began, and its CPU time */
    uint64_t signature;        /* of the processes and their resident sizes then */
    uint64_t mark_rest_until_ns;
    uint64_t pss_bytes; /* of the last sample, with the tracer's; 0 if unknown */
    bool is_watched;    /* someone has asked for that since */
};

/* Between rounds: writes a sample that has been read, and starts one if it is due. */
void tree_sampler_step(struct recording *recording);

/* A sample to go with a mark; NULL for a lone process, or if another mark has just had one. Any
 * thread may read it. */
struct tree_sample *tree_sample_for_mark(struct recording *recording);
void tree_sample_read(struct tree_sample *sample);
void tree_sample_write(const struct tree_sample *sample);
void tree_sample_free(struct tree_sample *sample);

#endif
