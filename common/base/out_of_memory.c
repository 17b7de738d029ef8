#include "common/base/out_of_memory.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/base/output.h"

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
