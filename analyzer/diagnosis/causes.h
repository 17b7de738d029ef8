/* The third stage: what could explain a process's memory. Each cause is a row of a table, with a
 * pure function of the evidence. Every row is evaluated, and ranking.h weighs the results.
 *
 * To add one: a number here, a row in causes.c, its floor in ranking.c and its words in words/.
 */
#ifndef ANALYZER_DIAGNOSIS_CAUSES_H
#define ANALYZER_DIAGNOSIS_CAUSES_H

#include "analyzer/diagnosis/evidence.h"

enum cause_id {
    /* Running out, the most telling first. */
    CAUSE_SPLIT_SPACE,
    CAUSE_FAILED_FOR_ROOM,
    CAUSE_FAILED_AT_LIMIT,
    CAUSE_TMPFS, /* these four are parts of a cgroup's charge, and urgent only near its limit */
    CAUSE_UNTRACED,
    CAUSE_KERNEL,
    CAUSE_WORKERS,
    CAUSE_KILLED,
    CAUSE_NEAR_LIMIT,
    CAUSE_CGROUP,
    /* Why free memory stays in heaps. */
    CAUSE_ALIGNMENT,
    CAUSE_SHRUNK_TAILS,
    CAUSE_REMOTE_FREES,
    CAUSE_THREAD_CACHES,
    CAUSE_CACHED_PAGES,
    CAUSE_ARENA_TOPS,
    CAUSE_ARENAS,
    CAUSE_PINNING_SURVIVORS,
    CAUSE_SCATTERED_SURVIVORS,
    CAUSE_SURVIVING_OBJECTS,
    CAUSE_DECAY,
    CAUSE_UNEXPLAINED,
    CAUSE_HUGE_PAGES,
    CAUSE_LAZY_FREE,
    /* Memory that is not given up, or is larger than its use. */
    CAUSE_LOST,
    CAUSE_BACKLOG,
    CAUSE_UNCOLLECTED,
    CAUSE_PRIVATE_DECAY,
    CAUSE_GROWING_BLOCKS,
    CAUSE_GROWING_MAPPINGS,
    CAUSE_UNJOINED_THREADS,
    CAUSE_DESCRIPTORS,
    CAUSE_LOCKED,
    CAUSE_LOCKED_UNREAD,
    CAUSE_BLANK,
    CAUSE_SHRUNK_PADDING,
    CAUSE_PADDING,
    CAUSE_COPIED,
    CAUSE_INVALID_REQUEST,
    CAUSE_POOL_MISUSE,
    /* Memory in use. */
    CAUSE_LIVE_DATA,
    CAUSE_MISSED_PEAK,
    CAUSE_PRIVATE_POOL,
    CAUSE_MAPPED,
    CAUSE_STACKS,
    CAUSE_SHARED,
    CAUSE_STATIC,
    CAUSE_FILES,
    CAUSE_PAGE_CACHE,
    /* What cannot be told. */
    CAUSE_NO_PAGES,
    CAUSE_FAILED_WALK,
    CAUSE_UNSEEN,
    CAUSE_THIN_SAMPLE,
    CAUSE_HEALTHY,
    CAUSE_COUNT
};

/* The free memory of heaps falls into parts. A part makes one finding, whichever causes compete to
 * explain it. */
enum heap_part { PART_PINNED, PART_RELEASABLE, PART_CACHED, PART_OBJECTS, PART_COUNT };

#define BIT(number) (UINT64_C(1) << (number))
_Static_assert(CAUSE_COUNT <= 64, "a set of causes fits in a word");

struct cause {
    const char *name;  /* as the report's `cause`; NULL for a row that names no mechanism */
    const char *kind;  /* as the report's `kind`; NULL where that is the part's */
    const char *title; /* likewise */
    unsigned needs;    /* enum known: without all of these it explains nothing */
    int64_t (*explains)(const struct evidence *evidence);
    bool (*occurs)(const struct evidence *evidence); /* for an event, whatever its size; or NULL */
    uint64_t parts;                                  /* that it may explain; 0 if it stands alone */
    uint64_t follows; /* the causes of which it is only a consequence, where they apply */
    /* In place of `explains`: one figure of the evidence, or the leading part of a cgroup. */
    size_t figure_at;
    bool is_charge;
    enum cgroup_part charge;
};

extern const struct cause causes[CAUSE_COUNT];

struct part {
    const char *kind, *title;
};

extern const struct part parts[PART_COUNT];

/* The bytes that a cause explains; 0 without the evidence that it needs. */
int64_t cause_bytes(enum cause_id cause, const struct evidence *evidence);

/* A part's bytes, less those that have a finding of their own. */
int64_t part_bytes(enum heap_part part, const struct evidence *evidence);

/* These serve the words too. The pinned and releasable parts together: */
int64_t malloc_free_bytes(const struct evidence *evidence);
/* Of those, the bytes beyond the most that blocks ever needed at once; 0 without the history. */
int64_t unneeded_bytes(const struct evidence *evidence);

#endif
