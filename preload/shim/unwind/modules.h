/* Follows modules as they are loaded and unloaded, without ever taking the loader's lock.
 *
 * The loader allocates after it has mapped a module, and frees the module's link_map when it
 * unloads it; both calls pass through the shim. At each change the thread waits for the recorder to
 * read the process's map and open any new file, which may be deleted a moment later.
 */
#ifndef PRELOAD_SHIM_UNWIND_MODULES_H
#define PRELOAD_SHIM_UNWIND_MODULES_H

#include <dlfcn.h>

#include "preload/shim/events/state.h"

/* `sees_loader` says whether the loader's malloc and free are the shim's. */
void modules_prepare(bool sees_loader);

void modules_loader_allocates(void);
void modules_loader_frees(const void *block);

/* Called, under the process lock, before a rule is learned from a module. Returns whether the rule
 * may be cached: not where the module's unloading would go unseen. */
bool modules_note_use(const struct dl_find_object *module);

/* Tells the recorder which modules are loaded only because the shim is. */
void modules_declare_tracer(void);

#endif
