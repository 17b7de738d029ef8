/* Checks that a command can be run and traced, before any file is touched, and finds its shim. */
#ifndef PRELOAD_RECORDER_LAUNCH_COMMAND_H
#define PRELOAD_RECORDER_LAUNCH_COMMAND_H

struct command {
    char **arguments;
    char *path;
    char *shim;        /* fit for LD_PRELOAD */
    char *link_folder; /* made where the real path of the shim is not; else NULL */
};

/* Returns 0, or says what is wrong and returns the exit status for that. */
int command_prepare(struct command *command, char **arguments);
void command_clear(struct command *command);

#endif
