/* The command that `record` runs: finding it and its shim, and becoming it. */
#ifndef PRELOAD_RECORDER_LAUNCH_COMMAND_H
#define PRELOAD_RECORDER_LAUNCH_COMMAND_H

struct command {
    char **arguments;
    char *path;
    char *shim;        /* fit for LD_PRELOAD */
    char *link_folder; /* made where the real path of the shim is not; else NULL */
};

/* Checks that it can be run and traced, before any file is touched, and finds its shim. Returns 0,
 * or says what is wrong and returns the exit status for that. It must be cleared either way. */
int command_prepare(struct command *command, char **arguments);

/* Runs it in place of this process, in `session`, or untraced if that is NULL. */
_Noreturn void command_become(const struct command *command, const char *session);

/* Removes the link to the shim, once nothing more will be started with it. */
void command_remove_link(const struct command *command);
void command_clear(struct command *command);

#endif
