/* Files in memory that the recorder shares with traced processes. */
#ifndef PRELOAD_RECORDER_SERVE_SHARED_FILE_H
#define PRELOAD_RECORDER_SERVE_SHARED_FILE_H

#include <stddef.h>
#include <stdint.h>

/* A sparse file, named after the session, whose size nobody can change. Returns -1 on failure. */
int shared_file_create(const char *session, uint64_t size);

/* NULL on failure, and if `fd` is -1. */
void *shared_file_map(int fd, uint64_t offset, size_t size);

#endif
