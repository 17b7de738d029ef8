/* The metrics that `top` and `export` write. Each has one name and one help, wherever it comes
 * from: node_exporter drops a file whose help differs from another's. */
#ifndef ANALYZER_QUERY_METRICS_H
#define ANALYZER_QUERY_METRICS_H

#include "analyzer/query/json.h"

struct metrics;

struct metrics *metrics_new(void);
void metrics_free(struct metrics *metrics);
typedef struct metrics Metrics;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Metrics, metrics_free)

/* Samples may come in any order. `key` is the name without "fragtrace_" and "_total"; one that is
 * no metric is passed over. `labels` is as for openmetrics_sample. */
void metrics_add(struct metrics *metrics, const char *key, const char *const *labels,
                 int64_t value);

/* Adds each integer in a JSON object, with `prefix` before its key. */
void metrics_add_all(struct metrics *metrics, const char *prefix, const json_t *figures,
                     const char *const *labels);

/* Appends the whole exposition. */
void metrics_append(const struct metrics *metrics, GString *out);

/* The label `program`, as a new string: the file name that was run, which may be a link's, without
 * any title that follows it. `command` has the arguments joined by spaces. Either may be NULL. */
char *metrics_program(const char *command, const char *executable);

#endif
