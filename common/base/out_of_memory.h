/* GLib aborts when an allocation fails. This turns that into an ordinary error: a message,
 * STATUS_ERROR, and no unfinished output left behind. */
#ifndef COMMON_BASE_OUT_OF_MEMORY_H
#define COMMON_BASE_OUT_OF_MEMORY_H

/* Call once, at start-up. */
void handle_out_of_memory(void);

#endif
