/* Why free memory stays resident in heaps. Each allocator has its own mechanisms, and each of those
 * is named only where the evidence accounts for half of the memory. */
#ifndef ANALYZER_REPORT_WASTE_H
#define ANALYZER_REPORT_WASTE_H

#include "analyzer/report/finding.h"

#define FEWER_THREADS_REMEDY "Keep fewer threads: one that ends empties its cache."

struct free_heap {
    const struct moment *moment;
    int64_t bytes;        /* pinned and releasable */
    const json_t *totals; /* the `waste` view summed; nulls where the database has no such rows */
};

/* Whether a column of `totals` is half of the freed bytes. */
bool free_heap_is_mostly(const struct free_heap *heap, const char *column);

/* Gives the finding its cause and title. */
void name_mechanism(json_t *finding, const char *cause, const char *title);
/* Blames the sites whose blocks last used the free bytes, and says so. */
void blame_last_users(const struct moment *moment, json_t *finding);
/* Explains it by the blocks that are still live among the free ones. */
void blame_survivors(const struct moment *moment, json_t *finding);

/* Each explains the finding and returns true if it finds a mechanism that covers the whole heap,
 * pinned and releasable alike. */
bool explain_glibc_heap(const struct free_heap *heap, json_t *finding);
bool explain_other_heap(const struct free_heap *heap, json_t *finding);

/* Each explains a finding of releasable memory. */
void explain_glibc_pages(const struct free_heap *heap, json_t *finding);
void explain_other_pages(const struct free_heap *heap, json_t *finding);

/* For memory of an allocator that is linked in and could not be traced. Returns false, and adds
 * nothing, if the recording names none. */
bool explain_untraced_allocator(const struct moment *moment, json_t *finding);

/* What glibc's thread caches hold. */
void find_glibc_caches(const struct moment *moment, json_t *findings);

/* The pinned bytes that lie in pymalloc's arenas. */
void find_pinned_arenas(const struct moment *moment, json_t *findings, int64_t bytes);

#endif
