/* Reads the calling thread's frames from an interpreter that was loaded at start-up.
 *
 * The shim has neither its headers nor a link to it: each file here knows the layout of the
 * versions that it lists, and refuses any other. No call allocates, takes a lock or needs the
 * interpreter's own lock. Only names of functions and files are ever copied.
 */
#ifndef PRELOAD_SHIM_SCRIPTS_INTERPRETER_H
#define PRELOAD_SHIM_SCRIPTS_INTERPRETER_H

#include <string.h>

#include "preload/shim/elf/dynamic.h"
#include "preload/wire/compiler.h"
#include "preload/wire/join.h"
#include "preload/wire/script_records.h"
#include "schema/trace_format.h"

/* Frames that are equal in their first three fields are at the same place. */
struct script_frame {
    const void *code; /* NULL: the evaluator was entered, and has no line to show for it */
    uintptr_t position;
    uint32_t version; /* differs for other code that is later at the same address */
    bool is_entry;    /* native code entered the evaluator to run it */
};

struct script_frames {
    uint32_t count;
    struct script_frame frames[TRACE_MAX_SCRIPT_DEPTH]; /* innermost first */
};

struct interpreter {
    enum trace_language language;
    /* Fills an empty list. `resized` says that a block has just moved, unknown to its owner. */
    void (*walk)(struct script_frames *found, bool resized);
    /* For a frame of the present walk: sets the line, and adds the two names. */
    void (*describe)(const struct script_frame *frame, struct ring_script_place *place);
    void (*end_walk)(void); /* may be NULL */
};

/* For start-up, between patch_begin and patch_end. Returns NULL unless the program has an
 * interpreter that is known, and tells `description` of any that it has. */
const struct interpreter *interpreter_find(struct join_request *description);

/* For this folder. Each returns NULL for a build that it does not know, and stores a name for
 * whichever build it finds. */
const struct interpreter *python_find(struct join_request *description);
const struct interpreter *perl_find(struct join_request *description);
const struct interpreter *ruby_find(struct join_request *description);

struct import {
    const char *name;
    void *address; /* of the pointer that receives it */
};

/* Returns whether the module defines them all. */
bool interpreter_import(const struct link_map *module, const struct import *imports, size_t count);

/* The first has the second send the module's own calls of free to `hook`, which passes them on to
 * interpreter_free. */
void interpreter_watch_free(const struct link_map *module, void (*hook)(void *));
void interpreter_redirect(void);
extern void (*interpreter_free)(void *);

#define FIELD_AT(type, base, offset) (*(type const *)((const char *)(base) + (offset)))

static inline const void *pointer_at(const void *base, size_t offset)
{
    return FIELD_AT(const void *, base, offset);
}

static inline bool frames_are_full(const struct script_frames *found)
{
    return found->count == TRACE_MAX_SCRIPT_DEPTH;
}

static inline void frames_add(struct script_frames *found, const void *code, uintptr_t position,
                              uint32_t version)
{
    if (!frames_are_full(found))
        found->frames[found->count++] = (struct script_frame){code, position, version, false};
}

/* The frames added since the last call were run by one call of the evaluator. */
static inline void frames_end_evaluator(struct script_frames *found)
{
    if (found->count == 0 || found->frames[found->count - 1].is_entry)
        frames_add(found, NULL, 0, 0);
    found->frames[found->count - 1].is_entry = true;
}

/* Adds to the name in hand, as far as it fits, and ends it. */
void place_append(struct ring_script_place *place, const char *text, size_t size);
void place_end_name(struct ring_script_place *place);

#endif
