/* The fragtrace commands that would tell more, or act on a finding. Each one works on this trace or
 * this process, and none repeats how the trace was made. */
#ifndef ANALYZER_REPORT_NEXT_STEPS_H
#define ANALYZER_REPORT_NEXT_STEPS_H

#include "analyzer/diagnosis/moment.h"

/* A new array of {text, command}, best first, for a report that has its findings and its other
 * moments. */
json_t *next_steps(const struct moment *moment, const json_t *report);

/* The command that predicts what a finding's remedy gains, as a new array of words; or NULL. */
json_t *prediction_command(const struct moment *moment, const char *file, const json_t *finding);

/* Such words as one line for a shell, which the caller frees. */
char *command_line(const json_t *words);

#endif
