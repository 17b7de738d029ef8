/* Output files that appear whole or not at all, and never replace what they must not.
 *
 * Data goes to a temporary file beside the target and is renamed over it on commit. Freeing an
 * output that was not committed removes the temporary file, as do SIGINT, SIGTERM and SIGHUP where
 * the command does not handle them. "-" is standard output; it, a pipe or a device is written in
 * place.
 */
#ifndef COMMON_BASE_OUTPUT_H
#define COMMON_BASE_OUTPUT_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum output_kind {
    OUTPUT_DOCUMENT, /* replaces anything but a trace or a loaded database; mode as umask gives */
    OUTPUT_DATABASE, /* replaces only an empty file or a loaded database; mode 0600 */
};

struct output {
    FILE *stream;
    char *path;
    char *temporary_path; /* NULL when written in place; SQLite may open it by this name */
};

/* `input_path`, which may be NULL, is refused as a target under any of its names. */
struct output *output_open(const char *path, enum output_kind kind, const char *input_path,
                           GError **error);
/* Reports any write that failed. The output must still be freed. */
bool output_commit(struct output *output, GError **error);
void output_free(struct output *output);
typedef struct output Output;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Output, output_free)

/* For a process about to die: removes every temporary file. Safe in a signal handler. */
void output_remove_unfinished(void);

/* Opens, writes and commits a document. */
bool output_write(const char *path, const char *input_path, const void *data, size_t size_bytes,
                  GError **error);

/* The name for an output when none is given: the input's, in the current folder, with `suffix` in
 * place of .frag or .db. */
char *output_default_name(const char *input_path, const char *suffix);
/* `pattern` with %p replaced by the pid and %% by %. */
char *output_expand_name(const char *pattern, int64_t root_pid);

#endif
