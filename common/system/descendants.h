/* The processes that descend from one, as /proc shows them now. */
#ifndef COMMON_SYSTEM_DESCENDANTS_H
#define COMMON_SYSTEM_DESCENDANTS_H

#include <glib.h>
#include <sys/types.h>

struct descendant {
    pid_t pid;
    pid_t parent; /* the nearest ancestor in the list, or the root */
};

/* A new array of struct descendant, each after its parent, without the root itself. It takes one
 * pass over /proc, and any of them may have ended since. Zombies are left out, and so are
 * fragtrace's own processes, but not the commands that those run. */
GArray *descendants_of(pid_t root);

/* For a command that takes the root alone: a new sentence that says so, or NULL if it has no
 * descendants. */
char *descendants_left_out(pid_t root);

/* The kernel's name for a process, as a new string; NULL if there is no such process. */
char *process_name(pid_t pid);

#endif
