/* The shim's side of the recorder's socket. Each call opens and closes its own connection, and
 * gives up after RING_PATIENCE_SECONDS. */
#ifndef PRELOAD_WIRE_CONNECTION_H
#define PRELOAD_WIRE_CONNECTION_H

#include "preload/wire/join.h"

enum join_result { JOINED, JOIN_DENIED, JOIN_UNREACHABLE };

/* With JOINED, fills `reply` and `fds`; the caller closes those. */
enum join_result connection_join(const char *session, const struct join_request *request,
                                 struct join_reply *reply, int fds[2]);

/* Sends JOIN_LINKED. Leaves `plan` alone unless the recorder has one. */
void connection_ask_plan(const char *session, struct linked_plan *plan);

/* Sends a request that has no reply. Returns whether it could. */
bool connection_notify(const char *session, const struct join_request *request);

#endif
