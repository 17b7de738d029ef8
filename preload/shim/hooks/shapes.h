/* Hooks for functions that the shim does not export, defined by the shape of their arguments.
 *
 * Every argument of these functions is a word, and callers clean up the stack, so one signature of
 * four words forwards any of them. A hook is defined with expressions over its arguments a, b, c
 * and d, and is named by BINDING.
 */
#ifndef PRELOAD_SHIM_HOOKS_SHAPES_H
#define PRELOAD_SHIM_HOOKS_SHAPES_H

#include "preload/shim/elf/patch.h"
#include "preload/shim/hooks/blocks.h"

typedef void *word_function(size_t a, size_t b, size_t c, size_t d);

/* These record the call that they forward, also when it ends in an exception. */
void *forward_allocation(word_function *function, struct call *call, const size_t arguments[4]);
void *forward_resize(word_function *function, struct call *call, void *block,
                     const size_t arguments[4], bool freed);

#define HOOK(name) \
    static word_function *real_##name; \
    static void *hook_##name(size_t a, size_t b, size_t c, size_t d)

#define ALLOCATING(name, tag, size, alignment) \
    HOOK(name) \
    { \
        struct call call = {CALLER, &extended_allocator, tag, size, alignment}; \
        return forward_allocation(real_##name, &call, (size_t[]){a, b, c, d}); \
    }

/* `freed`: whether a NULL result means that the block was freed. */
#define RESIZING(name, block, size, freed) \
    HOOK(name) \
    { \
        struct call call = {CALLER, &extended_allocator, RING_RESIZED, size, 0}; \
        return forward_resize(real_##name, &call, (void *)(block), (size_t[]){a, b, c, d}, freed); \
    }

/* The block is the first argument. */
#define RELEASING(name) \
    HOOK(name) \
    { \
        void *outer = release_begin(&extended_allocator, (void *)a); \
        real_##name(a, b, c, d); \
        release_end(outer); \
        return NULL; \
    }

#define BINDING_AS(name, symbol) \
    { \
        symbol, (void *)hook_##name, (void **)&real_##name \
    }
#define BINDING(name) BINDING_AS(name, #name)

#endif
