/* mlockall for the program's memory alone. The kernel would count the tracer's against the limit on
 * locked memory too, and refuse a program that fits. */
#ifndef PRELOAD_SHIM_HOOKS_LOCK_ALL_H
#define PRELOAD_SHIM_HOOKS_LOCK_ALL_H

/* Returns what the system call would have, untraced. */
long lock_all(int flags);

#endif
