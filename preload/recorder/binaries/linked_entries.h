/* Chooses which functions of an executable are its allocator's entry points, and how to patch each.
 */
#ifndef PRELOAD_RECORDER_BINARIES_LINKED_ENTRIES_H
#define PRELOAD_RECORDER_BINARIES_LINKED_ENTRIES_H

#include <glib.h>

#include "common/system/functions.h"
#include "preload/wire/linked.h"

/* The allocator's own names are jemalloc's after `prefix`, or else begin with `own_start`. The
 * caller sets whichever applies. */
struct linked_names {
    struct functions *functions;
    GHashTable *by_name;
    char *prefix; /* owned */
    const char *own_start;
};

void linked_names_read(struct linked_names *names, Elf *elf);
void linked_names_clear(struct linked_names *names);

/* NULL if there is none. */
const struct function *linked_function(const struct linked_names *names, const char *prefix,
                                       const char *name);

bool linked_has_own_names(const struct linked_names *names);

/* Fills in the entries, spans and helpers, or changes the outcome to say why not. Without own names
 * the standard functions are taken to be the allocator's. */
void linked_entries_plan(Elf *elf, const struct linked_names *names, struct linked_plan *plan);

#endif
