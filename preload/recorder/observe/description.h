/* What a TRACE_PROCESS record says about a program. Forked children share their parent's. */
#ifndef PRELOAD_RECORDER_OBSERVE_DESCRIPTION_H
#define PRELOAD_RECORDER_OBSERVE_DESCRIPTION_H

#include "common/system/proc.h"
#include "common/trace/writer.h"
#include "preload/wire/join.h"
#include "schema/free_space.h"

struct description {
    uint32_t flags, pointer_bytes;
    GString *command;  /* arguments separated by NUL */
    GString *settings; /* the allocator's variables, likewise */
    char *executable, *allocator, *allocator_path;
    struct mmap_windows windows;
};

/* Reference-counted. */
struct description *description_new(const struct proc *proc, const struct join_request *request);
struct description *description_share(struct description *description);
void description_release(struct description *description);

/* Defines a process image, makes it current and returns its number. */
uint32_t description_write(const struct description *description, struct writer *writer, pid_t pid,
                           uint32_t parent, uint32_t fork, uint32_t extra_flags);

/* `status` is -1 if unknown. */
void process_end_write(struct writer *writer, uint32_t process, enum trace_ended_by how, int status,
                       bool complete);

#endif
