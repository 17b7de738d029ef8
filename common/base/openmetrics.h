/* Writes metrics as OpenMetrics text that Prometheus's older text parser, and so node_exporter's
 * textfile collector, reads too.
 *
 * Call order: openmetrics_gauge() or openmetrics_counter(), then all of that family's samples;
 * repeat for each family; openmetrics_end() once. Names are the caller's constants and are not
 * checked. Label values may hold any bytes.
 */
#ifndef COMMON_BASE_OPENMETRICS_H
#define COMMON_BASE_OPENMETRICS_H

#include <glib.h>
#include <stdint.h>

/* Starts a family of gauges. A name that ends in "_bytes" gets that unit. */
void openmetrics_gauge(GString *out, const char *name, const char *help);

/* Starts a family of counters. `name` ends in "_total", as its samples do. */
void openmetrics_counter(GString *out, const char *name, const char *help);

/* Appends one sample. `labels` alternates names and values and ends with a NULL name; it may be
 * NULL. A label whose value is NULL is left out. */
void openmetrics_sample(GString *out, const char *name, const char *const *labels, int64_t value);

void openmetrics_end(GString *out);

#endif
