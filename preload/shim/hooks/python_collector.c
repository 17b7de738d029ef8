#include "preload/shim/hooks/python_collector.h"

#include "preload/shim/scripts/python.h"

enum { OLDEST_MINOR = 9, ENABLED = 12 /* in the collector's state */ };

/* In an interpreter's state, from 3.9 on. */
static const struct layout {
    uint16_t collector, frozen;
} layouts[] = {{616, 720}, {616, 720}, {648, 752}, {112, 216}, {7400, 7504}, {7408, 7504}};

struct python_collector python_collector;

static const char *(*main_interpreter)(void);
static int (*is_finalizing)(void);
static const struct layout *layout;

void python_collector_find(void)
{
    const struct import imports[] = {
        {"PyInterpreterState_Main", &main_interpreter},
        {python_minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing", &is_finalizing},
    };
    python_collector.lasting_frozen = NULL;
    if (python_minor - OLDEST_MINOR < (long)COUNT_OF(layouts) &&
        interpreter_import(python_module, imports, COUNT_OF(imports)))
        layout = &layouts[python_minor - OLDEST_MINOR];
}

/* The layout is believed once the list has been seen empty, and so linked to itself. Shutdown
 * begins with an ordinary collection, if those are enabled. Its later ones free what modules held.
 */
bool python_collector_look(void)
{
    static const char *checked;
    const char *state = layout != NULL ? main_interpreter() : NULL;
    if (state == NULL)
        return false;
    const char *frozen = state + layout->frozen;
    if (checked != state &&
        (pointer_at(frozen, 0) != frozen || pointer_at(frozen, sizeof frozen) != frozen))
        return false;
    checked = state;
    python_collector.lasting_frozen = python_minor >= 11 ? frozen : NULL;
    size_t full = FIELD_AT(size_t, frozen, COLLECTOR_FULL_COLLECTIONS);
    if (!is_finalizing())
        python_collector.full_collections = full;
    else if (full != python_collector.full_collections ||
             !FIELD_AT(int, state, layout->collector + ENABLED))
        return false;
    return FIELD_AT(int, frozen, COLLECTOR_COLLECTING) != 0;
}
