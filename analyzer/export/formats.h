/* The formats of `fragtrace export`. Each returns the file's bytes, which the caller frees, or NULL
 * on failure. `error` must not be NULL. */
#ifndef ANALYZER_EXPORT_FORMATS_H
#define ANALYZER_EXPORT_FORMATS_H

#include "analyzer/export/profile.h"

/* "main;serve;login_token 1600000": one sorted line for each sequence of names. */
GString *export_folded(const struct profile *profile, GError **error);

/* A gzipped profile.proto with a sample type for every known weight. The profile's own weight is
 * the default type. */
GString *export_pprof(const struct profile *profile, GError **error);

/* Gauges for the snapshot. The weight plays no part. */
GString *export_metrics(const struct profile *profile, GError **error);

#endif
