/* Starts the shim. It is linked to be initialised before every other module, libc included, and
 * the hooks start it themselves if something calls them even earlier. */
#ifndef PRELOAD_SHIM_START_STARTUP_H
#define PRELOAD_SHIM_START_STARTUP_H

#include "preload/shim/events/state.h"

extern bool shim_started;

void shim_start(void);

ALWAYS_INLINE void ensure_started(void)
{
    if (UNLIKELY(!shim_started))
        shim_start();
}

#endif
