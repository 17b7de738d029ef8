/* Reads the calling thread's frames from an interpreter.
 *
 * The shim has neither its headers nor a link to it: each file here knows the layout of the
 * versions that it lists, and refuses any other. An interpreter's state may be freed, half built or
 * overwritten, so all of it is read as readable.h says, every loop has a bound, and none of it is
 * passed to the interpreter's own functions. No call allocates, takes a lock or needs the
 * interpreter's own lock. Only names of functions and files are ever copied.
 */
#ifndef PRELOAD_SHIM_SCRIPTS_INTERPRETER_H
#define PRELOAD_SHIM_SCRIPTS_INTERPRETER_H

#include <string.h>

#include "preload/shim/elf/dynamic.h"
#include "preload/shim/scripts/readable.h"
#include "preload/wire/join.h"
#include "preload/wire/script_records.h"
#include "schema/trace_format.h"

/* The most records that a walk visits. Not each gives a frame. */
enum { SCRIPT_MAX_STEPS = 4 * TRACE_MAX_SCRIPT_DEPTH };

/* Frames that are equal but for SCRIPT_IS_ENTRY are at the same place. Each field is a word, and is
 * read and written as one: a load that spans two fresh stores would stall. */
struct script_frame {
    const void *code; /* NULL: the evaluator was entered, and has no line to show for it */
    uintptr_t position;
    uintptr_t marks; /* SCRIPT_IS_ENTRY, and above it a version for other code at that address */
};

enum { SCRIPT_IS_ENTRY = 1 }; /* native code entered the evaluator to run the frame */

/* One of the interpreter's own records, as a walk saw it. */
struct seen_record {
    uintptr_t instruction;
    const char *previous;
    uintptr_t is_entry;
};

struct script_frames {
    uint32_t count;
    /* A walk may leave the records that it saw, for the next to compare. If that one finds them all
     * as they were, it sets `is_unchanged` and adds no frame. */
    bool is_unchanged;
    const char *seen_thread;                   /* the interpreter's state of it; NULL: no records */
    const char *seen_current, *seen_innermost; /* the way from there to the first */
    uint64_t seen_version;
    struct script_frame frames[TRACE_MAX_SCRIPT_DEPTH]; /* innermost first */
    struct seen_record seen[TRACE_MAX_SCRIPT_DEPTH];    /* likewise */
};

/* All but `accept` are called inside a reading, and return false if the state is stale. */
struct interpreter {
    enum trace_language language;
    const char *sign; /* a function that every build exports */
    /* Stores a name for the module's build, and returns whether its layout is known. If it stores
     * none, it is asked again later. */
    bool (*accept)(const struct link_map *module, struct join_request *description);
    /* Fills an empty list. `resized` says that a block has just moved, unknown to its owner. */
    bool (*walk)(struct script_frames *found, bool resized);
    /* For a frame of the last walk: sets the line, and adds the two names. */
    bool (*describe)(const struct script_frame *frame, struct ring_script_place *place);
    /* May be NULL. Whether `walk` would find nothing changed, for a caller that holds the
     * interpreter's lock. It is quicker, and may say no needlessly. */
    bool (*is_as_seen)(const struct script_frames *found);
};

extern const struct interpreter python_interpreter, ruby_interpreter, perl_interpreter,
    php_interpreter;

/* For start-up, between patch_begin and patch_end. Returns NULL unless the program has an
 * interpreter that is known, and tells `description` of any that it has. */
const struct interpreter *interpreter_find(struct join_request *description);

/* The same for a module that the calling thread is running in, under the process lock. It may be
 * called any number of times, and takes one interpreter at a time. The result stays valid, and
 * finds no frames once interpreter_unloaded has been told of the module, or given NULL for any. */
const struct interpreter *interpreter_adopt(const struct link_map *module,
                                            struct join_request *description);
void interpreter_unloaded(const void *module);

struct import {
    const char *name;
    void *address; /* of the pointer that receives it */
};

/* Returns whether the module defines them all, and is a 64-bit one, as every layout assumes. */
bool interpreter_import(const struct link_map *module, const struct import *imports, size_t count);

/* The minor number of a version such as "3.11.2". Gives -1 for another major number, and for a
 * pre-release such as 3.14.0a1, whose layouts may be those of no release. */
int released_minor(const char *version, char major);

/* The first has the second send the module's calls of a function that it imports to `hook`. One
 * for free passes them on to interpreter_free. */
void interpreter_watch(const struct link_map *module, const char *function, void *hook);
void interpreter_redirect(void);
extern void (*interpreter_free)(void *);

static inline bool frames_are_full(const struct script_frames *found)
{
    return found->count == TRACE_MAX_SCRIPT_DEPTH;
}

static inline void frames_add(struct script_frames *found, const void *code, uintptr_t position,
                              uint32_t version)
{
    if (!frames_are_full(found))
        found->frames[found->count++] =
            (struct script_frame){code, position, (uintptr_t)version << 1};
}

/* The frames added since the last call were run by one call of the evaluator. */
static inline void frames_end_evaluator(struct script_frames *found)
{
    if (found->count == 0 || (found->frames[found->count - 1].marks & SCRIPT_IS_ENTRY))
        frames_add(found, NULL, 0, 0);
    found->frames[found->count - 1].marks |= SCRIPT_IS_ENTRY;
}

/* Adds to the name in hand, up to a NUL and as far as it fits. Returns false if `text` cannot be
 * read. */
bool place_append(struct ring_script_place *place, const char *text, size_t size);
void place_end_name(struct ring_script_place *place);

#endif
