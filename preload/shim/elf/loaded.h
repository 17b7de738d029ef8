/* Finds the loaded module that holds an address, without the loader's lock: waiting for that could
 * deadlock with the program. */
#ifndef PRELOAD_SHIM_ELF_LOADED_H
#define PRELOAD_SHIM_ELF_LOADED_H

#include "preload/shim/elf/dynamic.h"

struct loaded_module {
    const struct link_map *map; /* NULL: not found */
    struct extent extent;       /* from its first segment to its last, with any gaps */
    const void *frame_index;    /* its .eh_frame_hdr, or NULL */
};

/* Set by loaded_prepare; they may be read at any time. The loader's is that of its code. */
extern struct extent shim_extent, loader_extent;

/* Called once, after dynamic_prepare. */
void loaded_prepare(void);

/* Before glibc 2.35, modules loaded after start-up are found only once this has been given a lock
 * that the loader must get before it frees a link_map. */
void loaded_guard_list(void (*lock)(void), void (*unlock)(void));

/* May be called at any time. */
struct loaded_module loaded_module_at(uintptr_t address);

/* The addresses that the module takes up. */
struct extent loaded_extent(const struct link_map *map);

/* The module's program headers. Sets `count` to 0 if they are unknown. */
const ElfW(Phdr) * loaded_segments(const struct link_map *map, size_t *count);

/* Which of a thread's blocks holds a module's thread-local variables. `bytes` is 0 if none does. */
struct thread_data {
    size_t index, bytes;
};

struct thread_data loaded_thread_data(const struct link_map *map);

/* The calling thread's block, or NULL if it has none yet. Unlike __tls_get_addr this never
 * allocates or brings the thread up to date, so it may give the block of a module that has gone. */
const void *loaded_own_thread_data(struct thread_data data);

#endif
