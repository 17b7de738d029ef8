/* Creates a session's socket. Safe in the shim: it uses no libc state. */
#ifndef PRELOAD_WIRE_LISTENER_H
#define PRELOAD_WIRE_LISTENER_H

/* Writes a new random name to `name`, which holds TRACE_SESSION_BYTES. Returns the listening
 * socket, which is above standard error and closes on exec, or a negated error number. */
int listener_open(char *name);

#endif
