/* The client's end of schema/control.h: one request to a running recorder. */
#ifndef COMMON_TRACE_CONTROL_H
#define COMMON_TRACE_CONTROL_H

#include "schema/control.h"

/* Sends `request`, whose version it fills in, and waits at most `timeout_ms` for each step.
 * Returns 0 with `reply` filled, or an errno: ECONNREFUSED if no recorder serves `session`,
 * ETIMEDOUT, or ECONNRESET if it closed the connection without a reply. */
int control_call(const char *session, struct control_request *request, struct control_reply *reply,
                 int timeout_ms);

#endif
