/* What fragtrace knows of each allocator: one row, from which the shim, the recorder and the
 * analyzer each take what they need. It is plain data, and safe to use in the shim. */
#ifndef SCHEMA_ALLOCATORS_H
#define SCHEMA_ALLOCATORS_H

#include <stdbool.h>
#include <stdint.h>

/* Code that only one allocator needs, such as its heap walker, is found by this number. */
enum allocator_id {
    ALLOCATOR_GLIBC,
    ALLOCATOR_JEMALLOC,
    ALLOCATOR_TCMALLOC,
    ALLOCATOR_MIMALLOC,
    ALLOCATOR_COUNT
};

/* A jemalloc that was built with a prefix reads a variable that has it too. */
#define JEMALLOC_VARIABLE "MALLOC_CONF"

/* glibc's own figures. Both of its thresholds start at the first, and blocks of fewer pointers than
 * the last go to fast bins. */
enum {
    GLIBC_THRESHOLD_BYTES = 128 << 10,
    GLIBC_MOST_MMAP_THRESHOLD_BYTES = 32 << 20,
    GLIBC_FAST_BIN_POINTERS = 16,
};

/* Of setting its trim threshold where that was left alone. */
#define GLIBC_FROZEN_THRESHOLD_COST \
    "The setting also stops glibc from raising its mmap threshold, so a loop that reuses " \
    "blocks of 128 KiB or more will fault each in afresh; set MALLOC_MMAP_THRESHOLD_ above " \
    "their size to avoid it."

/* A change to the environment. Where the allocator has a `list_variable`, `value` is options for
 * that; otherwise it is NAME=VALUE, or several with spaces between. */
struct allocator_setting {
    const char *value;   /* NULL if the allocator has no such setting */
    const char *cost;    /* a sentence */
    const char *applied; /* a regular expression for an environment that already has it */
};

/* What differs between an allocator's releases. */
struct allocator_release {
    const char *file;               /* a regular expression for its file's name; NULL for any */
    struct allocator_setting purge; /* gives freed pages back at once */
    bool owner_reclaims;            /* a block freed by another thread waits for its allocator */
    bool freer_must_join;           /* or only where that thread has never allocated */
};

struct allocator_descriptor {
    enum allocator_id id;
    const char *name; /* as traces and the views spell it */

    /* How it is recognised. */
    const char *files[2];    /* shell patterns for its shared library's name */
    const char *symbol;      /* that it alone exports */
    const char *text;        /* among the constants of every build */
    const char *thread_name; /* part of the name of one of its thread-local variables */
    const char *own_start;   /* of its own functions' names, unless a build chooses that */

    /* Its settings. */
    const char *variable_start; /* of their names, in any case */
    const char *list_variable, *list_separator, *list_assignment;
    struct allocator_release releases[5]; /* the first that matches applies; the last is for any */
    struct allocator_setting small_caches, small_pages, merge_small_blocks;
    /* Those that have a name, which may follow a + in `whatif`. They end with an empty one. */
    struct allocator_modifier {
        const char *name, *variable, *text; /* sets the variable to the text, and then any number */
        enum { TAKES_NOTHING, TAKES_COUNT, TAKES_SIZE } takes;
        const char *cost; /* of lowering it, where a remedy does */
    } modifiers[7];

    /* Its functions, each with what to tell a programmer who would call it. */
    struct allocator_call {
        const char *function, *advice;
    } release_pages, flush_thread, join_thread;
    /* What `trim` passes to the first: the name of a control, or else a number; and then zeros. */
    const char *release_control;
    uint64_t release_argument;

    /* Roughly what a thread keeps of the blocks that it frees. glibc's caches are read instead. */
    struct allocator_caches {
        uint64_t largest_bytes;
        uint64_t blocks_each, bytes_each;   /* of a size class it keeps whichever is more */
        bool shared;                        /* all classes count as one */
        uint64_t budget_bytes, least_bytes; /* for all threads; what each may keep regardless */
    } caches;

    /* Small blocks lie in slabs of several pages, which go back only whole. Smallest first. */
    struct {
        int64_t largest_block_bytes, bytes;
    } slabs[2];

    /* For `whatif`: the libraries to try in turn, and their Debian package. */
    const char *libraries[2], *package;
};

extern const struct allocator_descriptor allocator_descriptors[ALLOCATOR_COUNT];

#define FOR_EACH_ALLOCATOR(each) \
    for (const struct allocator_descriptor *(each) = allocator_descriptors; \
         (each) < allocator_descriptors + ALLOCATOR_COUNT; (each)++)

#endif
