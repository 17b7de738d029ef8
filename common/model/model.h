/* The model of a recording: records go in, and a listener hears of each process image as it comes
 * and goes. It does no I/O, and trusts its records as far as common/trace/records.h says. */
#ifndef COMMON_MODEL_MODEL_H
#define COMMON_MODEL_MODEL_H

#include "common/model/process.h"

/* In order of call; any may be NULL. The first argument is `data`. A fork that no child claims is
 * only created and dropped. Set `heap.listener` in `created` to hear of blocks. */
struct model_listener {
    void (*created)(void *, struct process *, struct process *forked_from);
    void (*started)(void *, struct process *);
    /* Given NULL, the image is ending without a snapshot of that. census.h analyses either. */
    void (*snapshot)(void *, struct process *, const struct trace_record *);
    /* The pool is about to be destroyed, or else its process is ending. */
    void (*pool_closed)(void *, struct process *, const struct pool *, bool destroyed);
    /* Given NULL, the trace is cut before its end. */
    void (*ended)(void *, struct process *, const struct trace_process_end *);
    void (*dropped)(void *, struct process *);
    void (*segment_closed)(void *, uint32_t process, const struct segment *); /* at any time */
    void *data;
};

struct model *model_new(const struct model_listener *listener);
/* Ends the images that are left: as still running, unless the trace is `cut`. */
void model_close(struct model *model, bool cut);

/* It needs every TRACE_PROCESS and TRACE_FORK; a process of no interest needs no other record. */
void model_apply(struct model *model, const struct trace_record *record);

const struct model_context *model_context(const struct model *model);
/* What all running processes have live at a sample that has just come; or UNKNOWN. */
uint64_t model_tree_live_bytes(const struct model *model, const struct trace_tree_sample *sample);

#endif
