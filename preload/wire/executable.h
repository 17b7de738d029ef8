/* Finds out whether a program can take the shim, and which one. Safe in a vfork child. */
#ifndef PRELOAD_WIRE_EXECUTABLE_H
#define PRELOAD_WIRE_EXECUTABLE_H

enum executable_kind {
    EXECUTABLE_DYNAMIC, /* also where the file cannot be read or is of an unknown kind */
    EXECUTABLE_MISSING, /* exec will fail */
    EXECUTABLE_STATIC,
    EXECUTABLE_PRIVILEGED, /* the loader will ignore LD_PRELOAD */
    EXECUTABLE_FOREIGN,    /* for another CPU or another C library */
};

struct executable {
    enum executable_kind kind;
    unsigned pointer_bytes;
};

/* Follows "#!" lines. An empty `path` means the file that `folder_fd` refers to. */
struct executable executable_probe(int folder_fd, const char *path);

#endif
