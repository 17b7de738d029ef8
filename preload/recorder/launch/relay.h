/* Passes signals from the launcher to the command, so that each arrives once.
 *
 * The two share a process group, so a signal sent to the group, as the terminal's are, has reached
 * the command already. Nothing in a signal says how it was addressed. A witness process in the same
 * group, which nobody addresses by pid, separates the two kinds: it gets only the group's.
 */
#ifndef PRELOAD_RECORDER_LAUNCH_RELAY_H
#define PRELOAD_RECORDER_LAUNCH_RELAY_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct relay {
    pid_t command, recorder; /* children; `recorder` becomes 0 once it has been reaped */
    bool parent_signals_all; /* the supervisor may signal each process in turn, this one first */
    bool terminated;         /* SIGTERM has come */
    int recorder_status;
    sigset_t original_mask;
    struct sigaction original_child_action;
};

/* Blocks every signal. Called before the command is forked. */
void relay_prepare(struct relay *relay);

/* In the forked command: puts the signal settings back as the launcher found them. */
void relay_restore(const struct relay *relay);

/* Relays signals, stops whenever job control stops the command, and reaps orphans, until the
 * command ends. Returns its status as wait() gives it. It is left a zombie, so that the recorder
 * can learn that too. */
int relay_until_exit(struct relay *relay);

/* Returns the recorder's status likewise. It is told to finish the trace at a signal to end, or
 * after `patience_ms` unless that is negative. */
int relay_await_recorder(struct relay *relay, int patience_ms);

/* Dies of the signal that `status` names, without a core. Otherwise, and as PID 1, which cannot,
 * returns the exit status that a shell would give. */
int relay_end_likewise(int status);

#endif
