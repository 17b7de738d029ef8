/* One reading of a process's live counters, and the forms that it is shown in. */
#ifndef ANALYZER_LIVE_READING_H
#define ANALYZER_LIVE_READING_H

#include "analyzer/query/metrics.h"
#include "schema/control.h"

#define ESTIMATE_MARK "~"

/* A new integer, or null for a figure that is unknown. */
json_t *reading_figure(uint64_t value);

/* A new object with the keys of `top --json`. Rates cover the time since `before`. */
json_t *reading_new(int64_t pid, const char *command, const struct control_counters *now,
                    const struct control_counters *before);

/* Each appends whole lines that are safe for a terminal. */
void reading_append_lines(const json_t *reading, GString *out);
/* Ends a line with NAME=VALUE for each integer in any object. */
void reading_append_numbers(const json_t *object, GString *out);
/* `first` is the reading that changes are measured from. */
void reading_append_screen(const json_t *reading, const json_t *first, size_t columns,
                           GString *out);

void reading_add_metrics(const json_t *reading, const char *const *labels, struct metrics *metrics);

/* Once the process is no longer `traced`, only that fact is written, so no figure goes stale. */
void reading_append_metrics(const json_t *reading, bool traced, GString *out);

#endif
