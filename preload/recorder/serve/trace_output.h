/* The file that a trace goes to, which destroys nothing else.
 *
 * Where the name holds an earlier trace, the new one starts under a hidden name beside it. Only
 * trace_output_begin moves the earlier ones along, as logrotate numbers them, so a recording that
 * never begins leaves them as they were.
 */
#ifndef PRELOAD_RECORDER_SERVE_TRACE_OUTPUT_H
#define PRELOAD_RECORDER_SERVE_TRACE_OUTPUT_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct trace_output {
    char *name;      /* as the user gave it, for messages */
    int fd;          /* locked, empty and private; a writer takes it over */
    int earlier_fd;  /* holds other recordings off the earlier trace until the beginning; or -1 */
    char *path;      /* absolute, without links; NULL for a pipe or a device */
    char *draft;     /* where the file is until the beginning, if not at `path` */
    int64_t keep;    /* how many earlier traces stay */
    bool created;    /* nothing had the name */
    bool keeps_last; /* an earlier trace becomes NAME.1 */
};

/* `pattern` is as for output_expand_name, or empty for the default. The name must be free, or hold
 * an empty file or a trace whose command has ended. A device or a pipe is opened as it is; a pipe
 * needs a reader. Whatever it returns, the output must be cleared. */
bool trace_output_open(struct trace_output *output, const char *pattern, pid_t root_pid,
                       int64_t keep, GError **error);

/* Gives the new trace its name, unless it has it already. After a failure the trace goes on under
 * the name that the error gives. */
bool trace_output_begin(struct trace_output *output, GError **error);

/* For a recording that did not begin: removes what was created for it. */
void trace_output_discard(struct trace_output *output);

/* If the finished trace in `fd` has been removed, writes it again under its name, and makes its
 * folder if need be. Returns NULL, or a new message that says what happened. */
char *trace_output_restore(const struct trace_output *output, int fd);

/* Tells the user where the trace is, and what to run next. */
void trace_output_announce(const struct trace_output *output);

/* Frees the names. Descriptors are left open. */
void trace_output_clear(struct trace_output *output);
typedef struct trace_output TraceOutput;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TraceOutput, trace_output_clear)

#endif
