/* Whether CPython's collector of cycles is at work. */
#ifndef PRELOAD_SHIM_HOOKS_PYTHON_COLLECTOR_H
#define PRELOAD_SHIM_HOOKS_PYTHON_COLLECTOR_H

#include "preload/shim/scripts/readable.h"

/* From the collector's list of frozen objects. */
enum { COLLECTOR_FULL_COLLECTIONS = 72, COLLECTOR_COLLECTING = 96 };

extern struct python_collector {
    const char *lasting_frozen; /* that list, if it is in static data, as it is from 3.11 */
    size_t full_collections;    /* at the last look before shutdown */
} python_collector;

/* For start-up. Without it, or for a build whose layout differs, the answer is always no. */
void python_collector_find(void);

bool python_collector_look(void);

/* Whether what is freed now was garbage while the program ran. The caller holds the GIL. */
ALWAYS_INLINE bool python_collector_is_running(void)
{
    const char *frozen = python_collector.lasting_frozen;
    bool is_idle =
        frozen != NULL && FIELD_AT(int, frozen, COLLECTOR_COLLECTING) == 0 &&
        FIELD_AT(size_t, frozen, COLLECTOR_FULL_COLLECTIONS) == python_collector.full_collections;
    return UNLIKELY(!is_idle) && python_collector_look();
}

#endif
