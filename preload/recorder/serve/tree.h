/* The processes of a recording, from before they join until they die. A process has one image at a
 * time, or none while it runs a program that has not joined. */
#ifndef PRELOAD_RECORDER_SERVE_TREE_H
#define PRELOAD_RECORDER_SERVE_TREE_H

#include "preload/recorder/serve/image.h"

struct tree_process {
    pid_t pid, proc_number;
    int pidfd;             /* in the recording's poller, with the process as its data; or -1 */
    uint64_t start_time;   /* without a pidfd, tells it from a later owner of its pid */
    struct image *image;   /* NULL if it is not being recorded */
    uint32_t parent;       /* the image that a new image of this process descends from */
    char *awaited_path;    /* the program that it is starting, until that joins */
    uint64_t child_faults; /* of the children that it had waited for when it was adopted */
    bool has_known_child, dead;
};

/* Starts to follow a process that is known to belong to the recording. */
struct tree_process *tree_adopt(struct recording *recording, pid_t pid, uint32_t parent);

/* The process that sent a request, followed from now on; NULL if it is not of the recording. */
struct tree_process *tree_admit(struct recording *recording, pid_t pid,
                                const struct join_request *request);

/* Returns the new image, or NULL with the reason in `status`. */
struct image *tree_join(struct recording *recording, pid_t pid, const struct join_request *request,
                        enum control_status *status);

/* Acts on JOIN_SPAWNING or JOIN_SPAWN_FAILED. */
void tree_spawn(struct recording *recording, pid_t pid, const struct join_request *request);

/* The image that a live process runs now, or NULL. */
struct image *tree_image(struct recording *recording, pid_t pid);

/* Called after each round: ends an image that has asked to exit or is damaged, and accounts for its
 * children that could not join. */
void tree_review(struct recording *recording, struct image *image);

/* Looks in /proc for the deaths of processes that have no pidfd, as where a sandbox refuses them.
 */
void tree_poll(struct recording *recording);

/* Queues a process in the recording's `dead`; tree_reap then ends its image and frees it. */
void tree_mark_dead(struct recording *recording, struct tree_process *process);
void tree_reap(struct recording *recording, struct tree_process *process);

/* Whether no process is left, and no forked child is still expected. */
bool tree_is_empty(struct recording *recording);

#endif
