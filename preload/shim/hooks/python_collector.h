/* Whether CPython's collector of cycles is at work. */
#ifndef PRELOAD_SHIM_HOOKS_PYTHON_COLLECTOR_H
#define PRELOAD_SHIM_HOOKS_PYTHON_COLLECTOR_H

#include <stdbool.h>

/* For start-up. Without it, or for a build whose layout differs, the answer is always no. */
void python_collector_find(void);

/* Whether what is freed now was garbage while the program ran. The caller holds the GIL. */
bool python_collector_is_running(void);

#endif
