/* Records a program for the gate, through this executable's own `record` command. */
#ifndef ANALYZER_GATE_TRACED_RUN_H
#define ANALYZER_GATE_TRACED_RUN_H

#include <glib.h>
#include <stdbool.h>

struct traced_run {
    char *trace_path;
    char *temporary_folder; /* holds the trace where the user keeps none; else NULL */
    const char *keep;       /* given: the value of --keep, or NULL */
    bool scans;             /* given: record with --holders */
    bool objects;           /* given: and with --objects */
    bool randomised;        /* address randomisation could not be turned off */
    int exit_status;        /* the program's */
};

/* Runs `program` to its end, with a temporary trace if `trace_path` is NULL. With `quiet`, the
 * program's standard output goes to standard error. Fails if no trace results. */
bool traced_run_record(struct traced_run *run, char *const *program, bool quiet, GError **error);

/* Frees the paths, and removes a temporary trace. */
void traced_run_clear(struct traced_run *run);
typedef struct traced_run TracedRun;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TracedRun, traced_run_clear)

#endif
