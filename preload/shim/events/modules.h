/* Follows modules as they are loaded and unloaded, without ever taking the loader's lock.
 *
 * The loader allocates after it has mapped a module, and frees the module's link_map when it
 * unloads it; both calls pass through the shim. At each change the thread waits for the recorder to
 * read that part of the process's map and open any new file, which may be deleted next.
 */
#ifndef PRELOAD_SHIM_EVENTS_MODULES_H
#define PRELOAD_SHIM_EVENTS_MODULES_H

#include <link.h>
#include <stdbool.h>

/* If set, it is called under the process lock whenever a call stack first has some address of a
 * module. The module is then relocated, and cannot be unloaded. */
extern void (*modules_on_use)(const struct link_map *module);

void modules_prepare(void);

/* Says that the loader's malloc and free reach the shim. Called before joining, if they do. */
void modules_follow_loader(void);

/* In an injected shim, before each attach: modules may have come and gone unseen. */
void modules_start_over(void);

void modules_loader_allocates(void);
void modules_loader_frees(const void *block);

#endif
