/* The file systems that a process has mounted. */
#ifndef COMMON_SYSTEM_MOUNTS_H
#define COMMON_SYSTEM_MOUNTS_H

#include <glib.h>

struct mount {
    char *root;  /* the file system's folder that is mounted */
    char *point; /* where, from the process's root */
    char *type, *options;
};

/* A new array of struct mount, given the process's folder in /proc: those whose type starts with
 * `type`, the latest first, since it may hide an earlier one. */
GArray *mounts_read(int proc_folder, const char *type);

/* Opens a folder by the path that the process knows it by; -1 if that fails. */
int open_folder_of_process(int proc_folder, const char *path);

#endif
