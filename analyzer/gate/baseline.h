/* A footprint as a JSON file that is kept under version control. docs/ci.md gives the format. */
#ifndef ANALYZER_GATE_BASELINE_H
#define ANALYZER_GATE_BASELINE_H

#include "analyzer/gate/footprint.h"

/* An error names the file, the place in it and the cause. */
struct footprint *baseline_read(const char *path, GError **error);

/* Whether baseline_write() would lose nothing but an old baseline, damaged or not. */
bool baseline_may_replace(const char *path, GError **error);

/* Writes atomically, sorted, one site a line. Refuses to replace `input_path`. */
bool baseline_write(const struct footprint *footprint, const char *path, const char *input_path,
                    GError **error);

#endif
