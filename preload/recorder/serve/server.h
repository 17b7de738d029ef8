/* Answers the recorder's socket: processes that join (wire/join.h) and commands that ask
 * (schema/control.h). It never waits for a peer. */
#ifndef PRELOAD_RECORDER_SERVE_SERVER_H
#define PRELOAD_RECORDER_SERVE_SERVER_H

#include "preload/recorder/serve/recording.h"

struct server {
    struct recording *recording;
    GArray *connections; /* descriptors whose request has not come yet, oldest first */
    GArray *flushes;     /* descriptors that wait for server_answer_flushes */
    GQueue postponed;    /* requests about an image whose events a snapshot holds back */
    int spare;           /* a descriptor to give up when there is no other */
};

/* Adds the listener to the recording's poller; it and the connections have NULL as their data. */
void server_init(struct server *server, struct recording *recording);

/* Serves every request that has arrived, in the order in which the peers connected. */
void server_serve(struct server *server);

/* After each round, which may have ended such a snapshot. Returns whether it obeyed any. */
bool server_retry_postponed(struct server *server);

void server_answer_flushes(struct server *server);
void server_close(struct server *server);

#endif
