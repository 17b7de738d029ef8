/* Writes a script (script.h) to a temporary file that has no name. */
#ifndef ANALYZER_WHATIF_WRITER_H
#define ANALYZER_WHATIF_WRITER_H

#include <glib.h>
#include <stddef.h>

#include "analyzer/whatif/script.h"

struct script_writer;

struct script_writer *script_writer_new(GError **error);
void script_writer_free(struct script_writer *writer);

/* A failed write is reported by script_writer_finish(). A NULL writer discards the step. */
void script_write(struct script_writer *writer, unsigned step, const uint64_t *fields,
                  size_t count);

#define SCRIPT_STEP(writer, step, ...) \
    script_write(writer, step, (const uint64_t[]){__VA_ARGS__}, \
                 sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

/* A new descriptor for the whole script, or -1. */
int script_writer_finish(struct script_writer *writer, struct script_header header, GError **error);

#endif
