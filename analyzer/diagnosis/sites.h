/* Whose call site a stack counts for. A site is a function or a script's line, with all the stacks
 * that end in it: one cause often has many callers, and would otherwise be split into rows that
 * each look small. It is the user's where that can be told, so a function that only allocates what
 * its callers ask for gives way to them, and so does one in a distribution's library, or with no
 * name. */
#ifndef ANALYZER_DIAGNOSIS_SITES_H
#define ANALYZER_DIAGNOSIS_SITES_H

#include "analyzer/diagnosis/moment.h"

/* Where one stack is counted. Equal names share an address. */
struct site {
    int64_t stack_id;
    struct stack_site at;
    const char *name, *through;
    int wrappers;  /* that have given way */
    bool is_stale; /* since the last did, its line and caller are still that one's */
    double allocations, allocated_bytes;
};

struct sites *sites_new(const struct life *life);
void sites_free(struct sites *sites);
struct site *site_of(struct sites *sites, int64_t stack_id);

/* If this site should give way, moves all its stacks. Returns whether it moved any. That costs a
 * reading of them, so it is left until a site is about to be shown. */
bool site_settle(struct sites *sites, struct site *example);

/* Whether a stack runs a script's line or a compiled method, and not only a runtime's own code. */
bool site_is_programs(struct sites *sites, int64_t stack_id);

#endif
