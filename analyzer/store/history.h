/* Stores a list that each snapshot of a process states afresh, as one row for each item's lifetime.
 *
 * An item is a few numbers, of which the first is an address. A snapshot's items must come in
 * ascending order, compared number by number. Each is matched against the previous snapshot's,
 * which are kept packed, and a row is written when an item is no longer there. A list may be
 * divided into sections, so that one that has not changed need not be stated again.
 */
#ifndef ANALYZER_STORE_HISTORY_H
#define ANALYZER_STORE_HISTORY_H

#include "analyzer/store/rows.h"

enum { HISTORY_MAX_FIELDS = 6 };

struct history_item {
    uint64_t since; /* the snapshot in which it appeared */
    uint64_t fields[HISTORY_MAX_FIELDS];
};

struct history {
    struct rows *rows;
    const char *table; /* row_id, since_snapshot_id, and then the fields */
    size_t field_count;
    uint32_t process;
    uint64_t row_count;
    GArray *old, *new; /* the sections that have items */
    size_t old_index, old_offset;
    bool has_old_item;
    struct history_item old_item; /* the first that is neither matched nor written */
    uint64_t new_key, new_address;
};

void history_init(struct history *history, struct rows *rows, const char *table, size_t field_count,
                  uint32_t process);
/* Writes the items that are left. */
void history_close(struct history *history);

void history_add(struct history *history, uint32_t snapshot, const uint64_t *fields);
/* Starts a section; keys rise from 1. A `repeated` one is the previous snapshot's of that key. */
void history_section(struct history *history, uint64_t key, bool repeated);
/* Ends a snapshot's list, and returns the first row_id that its items can have. */
uint64_t history_end_snapshot(struct history *history);

#endif
