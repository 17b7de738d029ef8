/* Records a program for the gate, through this executable's own `record` command. */
#ifndef ANALYZER_GATE_TRACED_RUN_H
#define ANALYZER_GATE_TRACED_RUN_H

#include <glib.h>
#include <stdbool.h>

struct traced_run {
    char *trace_path;
    char *temporary_folder; /* holds the trace where the user keeps none; else NULL */
    int exit_status;        /* the program's */
};

/* Runs `program` to its end. `output` is the trace's name as for `record -o`, or NULL. With
 * `quiet`, the program's standard output goes to standard error. Fails if no trace results. */
struct traced_run *traced_run_new(char *const *program, const char *output, bool quiet,
                                  GError **error);

/* Removes a temporary trace. */
void traced_run_free(struct traced_run *run);
typedef struct traced_run TracedRun;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TracedRun, traced_run_free)

#endif
