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

/* `word` is a pid, or the name of exactly one traced process; `for_tree`, of any number in one
 * recording. The pid of `fragtrace record` gives its command. */
bool target_find(const char *word, bool for_tree, struct target *target, GError **error);
bool target_is_name(const char *word);

/* A new array of struct target: every traced process with that name. */
GArray *targets_named(const char *name);

/* Fills in all but the session. Returns whether the process exists. */
bool target_describe(pid_t pid, struct target *target);

/* Sends a request about the target and waits for a successful reply. */
bool target_call(const struct target *target, struct control_request *request,
                 struct control_reply *reply, int timeout_ms, GError **error);

/* Explains why control_call returned `cause`, or a reply that is no success. Returns false. */
bool target_fail(const struct target *target, int cause, const struct control_reply *reply,
                 GError **error);

/* Whether it has ended, reaped or not. */
bool target_ended(const struct target *target);

/* Its arguments now, joined by spaces and with credentials masked, as a new string; NULL if they
 * cannot be read. */
char *target_command(const struct target *target);
/* The path of its program, likewise. */
char *target_executable(const struct target *target);

#endif
