/* The state of one recording, shared by the recorder's parts. One thread touches it. */
#ifndef PRELOAD_RECORDER_SERVE_RECORDING_H
#define PRELOAD_RECORDER_SERVE_RECORDING_H

#include "common/base/settings.h"
#include "common/trace/writer.h"
#include "preload/recorder/serve/cgroup_watch.h"
#include "preload/recorder/serve/stacks.h"
#include "preload/recorder/serve/trace_output.h"
#include "preload/recorder/serve/tree_sample.h"
#include "preload/wire/layout.h"

#define MILLISECONDS(count) ((uint64_t)(count)*1000000)

struct image;
struct server;

/* For processes that are running already, and must be made to join. */
struct recording_hooks {
    bool (*begin)(struct server *server); /* makes the root join, or says why not */
    void (*joined)(struct image *image);  /* before anything is read from the image's rings */
    bool (*is_busy)(void);                /* more are yet to join, so --duration has not begun */
    void (*end)(struct server *server);   /* after a `begin` that succeeded */
};

struct recording_options {
    const char *session;
    struct trace_output *output;
    int listener;
    pid_t root_pid;
    bool launched;   /* by `fragtrace record`: standard error is the user's */
    bool supervised; /* the root is a service, which may be stopped with all of its processes */
    struct settings settings;
    const struct recording_hooks *hooks; /* or NULL */
};

struct recording {
    struct recording_options options;
    struct writer *writer;
    struct stacks *stacks;
    struct session_page *session;
    int session_fd, poller;
    uint64_t started_ns, now_ns; /* `now_ns` counts from the start */

    GPtrArray *images;     /* struct image: those being recorded */
    GPtrArray *departing;  /* those that have ended, and wait to be dismissed */
    GHashTable *processes; /* pid to struct tree_process */
    GPtrArray *dead;       /* processes to be reaped */
    GHashTable *keys;      /* of every image so far, to its number */
    GPtrArray *forks;      /* struct inheritance: children that have not joined yet */
    struct tree_sampler tree_sampler;
    struct cgroup_watch cgroup_watch;
    bool root_ended;
    GPtrArray *warnings; /* for the user, at the end */
};

/* Starts the trace; the writer's `error` says whether that worked. It lasts until the exit. */
void recording_init(struct recording *recording, const struct recording_options *options);

/* Reads the clock into `now_ns`. */
void recording_tick(struct recording *recording);

/* Whether the size limit or window is so low that full-sized rings could overshoot it. */
bool recording_is_small(const struct recording *recording);

/* Whether only enough of the size limit is left for the rings' contents and a last snapshot. */
bool recording_is_full(struct recording *recording);

/* Writes a note into the trace. Notes of loss also become warnings. */
void recording_note(struct recording *recording, uint32_t process, enum trace_note_kind kind,
                    const char *format, ...) G_GNUC_PRINTF(4, 5);

#endif
