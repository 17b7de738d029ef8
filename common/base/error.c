#include "common/base/error.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/output.h"
#include "common/base/terminal.h"
#include "common/base/text.h"

G_GNUC_PRINTF(3, 0)
static void set_error(GError **error, enum error_code code, const char *format, va_list arguments)
{
    if (error != NULL && *error == NULL)
        *error = g_error_new_valist(FRAGTRACE_ERROR, code, format, arguments);
}

bool fail(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(error, ERROR_FAILED, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_usage(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(error, ERROR_USAGE, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_errno(GError **error, const char *format, ...)
{
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return fail(error, "%s: %s", message, g_strerror(cause));
}

/* Later lines are indented, so that a newline in users' text cannot pass for a new message. */
G_GNUC_PRINTF(2, 0)
static void print_prefixed(const char *prefix, const char *format, va_list arguments)
{
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    g_auto(GStrv) lines = g_strsplit(message, "\n", -1);

    progress_end();
    fflush(stdout);
    for (char **line = lines; *line != NULL; line++) {
        g_autofree char *safe = text_for_terminal(*line);
        fprintf(stderr, "%s%s\n", line == lines ? prefix : "  ", safe);
    }
}

void print_message(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_prefixed("fragtrace: ", format, arguments);
    va_end(arguments);
}

void print_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_prefixed("fragtrace: warning: ", format, arguments);
    va_end(arguments);
}

static void give_up(void)
{
    static const char message[] = "fragtrace: out of memory; raise the limit, or record less "
                                  "with --duration or --max-size\n";
    output_remove_unfinished();
    G_GNUC_UNUSED ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    _exit(STATUS_ERROR);
}

static void on_glib_error(const char *domain, GLogLevelFlags level, const char *message, void *data)
{
    if (strstr(message, "failed to allocate") != NULL)
        give_up();
    g_log_default_handler(domain, level, message, data);
}

/* With no memory left even for its message, GLib goes straight to abort(). */
static void on_abort(int signal_number)
{
    if (errno == ENOMEM)
        give_up();
    raise(signal_number);
}

void handle_out_of_memory(void)
{
    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, on_glib_error, NULL);
    /* A command that is recorded must inherit an ignored signal as it is. */
    struct sigaction action = {.sa_handler = on_abort, .sa_flags = SA_RESETHAND}, old;
    if (sigaction(SIGABRT, NULL, &old) == 0 && old.sa_handler == SIG_DFL)
        sigaction(SIGABRT, &action, NULL);
}

void fail_internally(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_prefixed("fragtrace: internal error, please report it: ", format, arguments);
    va_end(arguments);
    output_remove_unfinished();
    exit(STATUS_ERROR);
}
