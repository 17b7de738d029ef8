/* The third stage: what could explain a process's memory. Each cause is a row of cause_table.h,
 * with a pure function of the evidence in causes.c. Every row is evaluated, and ranking.h weighs
 * the results.
 */
#ifndef ANALYZER_DIAGNOSIS_CAUSES_H
#define ANALYZER_DIAGNOSIS_CAUSES_H

#include "analyzer/diagnosis/evidence.h"

enum cause_id {
#define CAUSE(id, ...) id,
#include "analyzer/diagnosis/cause_table.h"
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
    uint64_t parts;       /* that it may explain; 0 if it stands alone */
    uint64_t follows;     /* the causes of which it is only a consequence, where they apply */
    bool is_of_addresses; /* its sites' bytes say nothing of RAM */
    /* In place of `explains`: one figure of the evidence, or the leading part of a cgroup. */
    size_t figure_at;
    bool is_charge;
    enum cgroup_part charge;
};

extern const struct cause causes[CAUSE_COUNT];

struct part {
    const char *kind, *title, *meaning;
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
