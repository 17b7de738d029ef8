/* Reads a trace from start to end, trusting nothing in it.
 *
 * Only a bad file header is an error. Anything else ends the reading early, and everything
 * returned before that point is sound.
 * Definitions of code go into trace_reader_code(), and the records that set the current process,
 * thread and time are folded into those that follow; neither kind is returned.
 * Threads: one at a time.
 */
#ifndef COMMON_TRACE_READER_H
#define COMMON_TRACE_READER_H

#include <glib.h>

#include "common/trace/code.h"
#include "common/trace/file.h"
#include "common/trace/records.h"

struct trace_reader;

/* Starts at the first record of `file`, which must outlive the reader. */
struct trace_reader *trace_reader_new(struct trace_file *file);
void trace_reader_free(struct trace_reader *reader);

/* Has every definition of code written to `out` as well, which must define none of its own. */
struct writer;
void trace_reader_copy_definitions(struct trace_reader *reader, struct writer *out);

/* The next record, valid with all it points to until the next call. NULL at the end. */
const struct trace_record *trace_reader_next(struct trace_reader *reader);

/* After the end: what is wrong with the trace and where, or NULL if it is whole or is still being
 * written. */
const char *trace_reader_damage(const struct trace_reader *reader);

const struct trace_code *trace_reader_code(const struct trace_reader *reader);

/* The share of the file that has been read, from 0 to 1. */
double trace_reader_progress(const struct trace_reader *reader);

#endif
