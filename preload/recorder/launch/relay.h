/* Passes signals from the launcher to the command, so that each arrives once.
 *
 * The two share a process group, so a signal sent to the group, as the terminal's are, has reached
 * the command already. Nothing in a signal says how it was addressed. A witness process in the same
 * group, which nobody addresses by pid, separates the two kinds: it gets only the group's.
 */
#ifndef PRELOAD_RECORDER_LAUNCH_RELAY_H
#define PRELOAD_RECORDER_LAUNCH_RELAY_H

#include <signal.h>
#include <sys/types.h>

struct relay {
    sigset_t original_mask;
    struct sigaction original_child_action;
};

/* Blocks every signal. Called before the command is forked. */
void relay_prepare(struct relay *relay);

/* In the forked command: puts the signal settings back as the launcher found them. */
void relay_restore(const struct relay *relay);

/* Relays signals, and stops whenever job control stops the command, until the command ends. Returns
 * its status as a shell would. It is left a zombie, so that the recorder can learn that too. */
int relay_until_exit(pid_t command);

/* Waits for any signal, and returns its number. */
int relay_next_signal(siginfo_t *info);

#endif
