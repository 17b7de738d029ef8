/* Errors, warnings and exit statuses.
 *
 * A function that can fail takes a GError ** last and returns false or NULL. A message names the
 * cause and then the remedy, starts in lower case and has no full stop. It may hold users' text
 * as it is: printing makes that safe.
 */
#ifndef COMMON_BASE_ERROR_H
#define COMMON_BASE_ERROR_H

#include <glib.h>
#include <stdbool.h>

enum exit_status {
    STATUS_OK = 0,
    STATUS_GATE_FAILED = 1,
    STATUS_ERROR = 2,      /* wrong usage or unreadable input */
    STATUS_INCOMPLETE = 3, /* the gate cannot tell, because events are missing */
    STATUS_CANNOT_TRACE = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

#define FRAGTRACE_ERROR g_quark_from_static_string("fragtrace")

enum error_code {
    ERROR_FAILED,
    ERROR_USAGE, /* printed with a pointer to the command's --help */
};

/* Each sets `error`, unless that is NULL or already set, and returns false. */
bool fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool fail_usage(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Appends ": " and the description of errno. */
bool fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* For a fault in fragtrace itself: prints the message and exits with STATUS_ERROR. */
G_NORETURN void fail_internally(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* GLib aborts when an allocation fails. Called at start-up, this turns that into a message and
 * STATUS_ERROR, with no unfinished output left behind. */
void handle_out_of_memory(void);

/* Each prints one message on standard error, after "fragtrace: " or "fragtrace: warning: ". */
void print_message(const char *format, ...) G_GNUC_PRINTF(1, 2);
void print_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);

#endif
