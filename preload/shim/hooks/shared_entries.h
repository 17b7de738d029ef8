/* Under `attach`, puts a jump at the start of each standard function of a shared allocator.
 *
 * Rebinding would miss calls through a pointer that the program has copied, as when a container is
 * given `free`. It would also make that pointer differ from the function's address.
 */
#ifndef PRELOAD_SHIM_HOOKS_SHARED_ENTRIES_H
#define PRELOAD_SHIM_HOOKS_SHARED_ENTRIES_H

#include "preload/wire/attach.h"

/* Lists the functions in `state`, for the injector to plan their jumps. */
void shared_entries_list(struct attach_state *state);

/* Between patch_begin and patch_end. Patches all of them or none. */
void shared_entries_redirect(struct attach_state *state);

#endif
