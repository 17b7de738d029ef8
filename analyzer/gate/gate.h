/* The `check` command's work, once its options are known to be consistent. */
#ifndef ANALYZER_GATE_GATE_H
#define ANALYZER_GATE_GATE_H

#include "analyzer/cli/command.h"
#include "analyzer/gate/comparison.h"

/* Reads the baseline and the suppressions, records the program if there is one, judges the trace,
 * and with --update writes the baseline. `quiet` keeps the program off standard output. Returns a
 * new result (result.h) that is not yet concluded, or NULL. */
json_t *gate_run(const struct arguments *arguments, struct tolerances tolerances, bool quiet,
                 GError **error);

#endif
