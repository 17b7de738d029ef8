/* A running traced process, and the way to its recorder. */
#ifndef ANALYZER_LIVE_TARGET_H
#define ANALYZER_LIVE_TARGET_H

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#include "schema/control.h"

struct target {
    pid_t pid;
    char name[32]; /* the kernel's; not made safe */
    char session[TRACE_SESSION_BYTES + 1];
};

/* `word` is a pid, or the name of exactly one traced process. The pid of `fragtrace record` gives
 * its command. */
bool target_find(const char *word, struct target *target, GError **error);

/* Sends a request about the target and waits for a successful reply. */
bool target_call(const struct target *target, struct control_request *request,
                 struct control_reply *reply, int timeout_ms, GError **error);

/* Whether it has ended, reaped or not. */
bool target_ended(const struct target *target);

/* Its arguments now, joined by spaces and with credentials masked, as a new string; NULL if they
 * cannot be read. */
char *target_command(const struct target *target);

#endif
