/* Tells whether a supervisor started `record` itself, and what that expects of its child. A
 * variable that was merely inherited, as by a script that a service runs, does not count. */
#ifndef PRELOAD_RECORDER_LAUNCH_SUPERVISOR_H
#define PRELOAD_RECORDER_LAUNCH_SUPERVISOR_H

#include <sys/types.h>

enum supervisor {
    SUPERVISOR_NONE,
    /* It knows the service by its pid alone: by the sender of sd_notify, or to kill it. Nothing can
     * stand in for the command. */
    SUPERVISOR_OF_PID,
    /* It signals every process of the service, and decides what becomes of those that are left. */
    SUPERVISOR_OF_UNIT,
    /* Every process is killed as soon as this one ends. */
    SUPERVISOR_OF_CONTAINER,
};

enum supervisor supervisor_find(void);

/* In a child of `launcher`: makes the variables that name the launcher's pid name this one's. */
void supervisor_readdress(pid_t launcher);

#endif
