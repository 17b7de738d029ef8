/* fragtrace-recorder is run by `fragtrace` and by the shim, never by hand:
 *
 *   launch OUTPUT OPTION=VALUE... -- COMMAND...
 *   attach OUTPUT OPTION=VALUE... -- PID [despite-seccomp] [tree]
 *   serve SESSION OUTPUT       with the listening socket as descriptor 3
 *   inspect OUTPUT OPTION=VALUE... -- map|heap|core PID|FILE [holders] [tree]
 *   trim PID INTERVAL_NS LEAST_BYTES [tree] [dry-run] [json]
 */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/base/error.h"
#include "preload/recorder/launch/attach.h"
#include "preload/recorder/launch/inspect.h"
#include "preload/recorder/launch/launcher.h"
#include "preload/recorder/launch/trim.h"
#include "preload/recorder/serve/recorder.h"
#include "preload/wire/join.h"

/* The root is whoever made the socket listen. */
static int serve(const char *session, const char *output)
{
    struct ucred root = {0};
    socklen_t size = sizeof root;
    getsockopt(RECORDER_LISTENER_FD, SOL_SOCKET, SO_PEERCRED, &root, &size);
    g_autoptr(GError) error = NULL;
    g_auto(TraceOutput) trace = {0};
    struct recording_options options = {
        .session = session,
        .output = &trace,
        .listener = RECORDER_LISTENER_FD,
        .root_pid = root.pid,
    };
    if (settings_read(&options.settings, (char *[]){NULL}, &error) != NULL &&
        trace_output_open(&trace, output, root.pid, options.settings.keep, &error))
        return recorder_run(&options, -1);
    print_message("%s. The program runs untraced", error->message);
    return STATUS_ERROR;
}

static int record(int (*start)(struct recording_options *, const char *, char **),
                  const char *output, char **words)
{
    g_autoptr(GError) error = NULL;
    g_auto(TraceOutput) trace = {0};
    struct recording_options options = {.output = &trace};
    char **dashes = settings_read(&options.settings, words, &error);
    if (dashes != NULL && dashes[0] != NULL && dashes[1] != NULL)
        return start(&options, output, dashes + 1);
    print_message("%s", error != NULL ? error->message : "no command is given");
    return STATUS_CANNOT_TRACE;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "serve") == 0 && argc == 4)
        return serve(argv[2], argv[3]);
    if (strcmp(mode, "launch") == 0 && argc > 4)
        return record(launch, argv[2], argv + 3);
    if (strcmp(mode, "attach") == 0 && argc > 4)
        return record(attach, argv[2], argv + 3);
    if (strcmp(mode, "inspect") == 0 && argc > 5)
        return record(inspect, argv[2], argv + 3);
    if (strcmp(mode, "trim") == 0 && argc > 4)
        return trim(argv + 2);
    print_message("this program is run by fragtrace itself; use `fragtrace record`");
    return STATUS_ERROR;
}
