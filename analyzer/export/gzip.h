/* Compression in the gzip format, which pprof and browsers both read. */
#ifndef ANALYZER_EXPORT_GZIP_H
#define ANALYZER_EXPORT_GZIP_H

#include <glib.h>

/* The compressed bytes, which the caller frees. The same input gives the same output. */
GString *gzip(const GString *bytes);

#endif
