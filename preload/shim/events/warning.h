/* The shim's messages to the user, for when no launcher is there to give them. */
#ifndef PRELOAD_SHIM_EVENTS_WARNING_H
#define PRELOAD_SHIM_EVENTS_WARNING_H

/* Notes which file standard error is. */
void warning_prepare(void);

/* Writes one line to standard error, unless the program has since made that another file. */
void warn_user(const char *message);

#endif
